package docs

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/wellposed/wellposed/"

// readLayers parses the table in architecture.md, and returns the packages from the lowest layer to the highest.
func readLayers(t *testing.T) (order []string) {
	t.Helper()
	page, err := os.ReadFile("architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]+)\\|").FindAllStringSubmatch(string(page), -1) {
		names := strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(row[1]))
		if prefix := names[0]; strings.HasSuffix(prefix, "/") {
			names = names[1:]
			for i := range names {
				names[i] = prefix + names[i]
			}
		}
		order = append(names, order...)
	}
	return order
}

// findLayer returns the index in order of pkg or of its nearest listed ancestor, or -1.
func findLayer(order []string, pkg string) int {
	for ; !slices.Contains(order, pkg); pkg = path.Dir(pkg) {
		if parent := path.Dir(pkg); parent == "." || parent == "stdlib" || parent == "stdlib/internal" {
			return -1
		}
	}
	return slices.Index(order, pkg)
}

func TestImportsFollowTheLayers(t *testing.T) {
	order := readLayers(t)
	err := fs.WalkDir(os.DirFS(".."), ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") || strings.Contains(file, "testdata") {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), "../"+file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		own := findLayer(order, path.Dir(file))
		if own < 0 {
			t.Errorf("architecture.md does not list %s", path.Dir(file))
			return nil
		}
		for _, spec := range parsed.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if imported == "C" || ours && (findLayer(order, imported) > own || order[own] == "lang") {
				t.Errorf("%s must not import %s", file, imported)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
