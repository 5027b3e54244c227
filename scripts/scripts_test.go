// Package scripts has no code, only a test that runs every example.
package scripts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/plot/picture"
	"github.com/wellposed/wellposed/stdlib/table/xlsx"
)

// TestScripts runs each script, with its asserts, in a copy of this directory.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("*.inv")
	if err != nil || len(paths) == 0 {
		t.Fatal("no scripts: ", err)
	}
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			directory := t.TempDir()
			if err := os.CopyFS(directory, os.DirFS(".")); err != nil {
				t.Fatal(err)
			}
			var output strings.Builder
			in := runtime.New(runtime.Options{
				Stdout: &output, Dir: directory, Files: true, Programs: true, Workbook: xlsx.Workbook{}, Painter: picture.Painter{},
			})
			if _, err := in.RunFile(t.Context(), path); err != nil || output.Len() == 0 {
				t.Errorf("%v\n%s", err, output.String())
			}
		})
	}
}
