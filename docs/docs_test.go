// Package docs has no code, only tests that check the manual against the product.
package docs

import (
	"flag"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/plot/picture"
	"github.com/wellposed/wellposed/stdlib/table/xlsx"
)

//go:generate go test -run IsCurrent -update .

var update = flag.Bool("update", false, "rewrite reference.md, testdata/api.txt and the mismatched output blocks of the pages selected with -run")

func readPages(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("*.md")
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, path := range append(paths, "../README.md") {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = strings.ReplaceAll(string(data), "\r\n", "\n")
	}
	return texts
}

func TestReferenceIsCurrent(t *testing.T) {
	if *update {
		if err := os.WriteFile("reference.md", []byte(stdlib.Reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readPages(t)["reference.md"] != stdlib.Reference() {
		t.Error("reference.md is stale; run go generate ./docs")
	}
	for _, subject := range stdlib.Subjects() {
		for _, b := range subject.Builtins {
			if b.Doc == "" || !strings.Contains(b.Example, b.Name+"(") {
				t.Errorf("%s needs a doc, and an example that calls it", b.Name)
			}
		}
	}
}

// examplePattern matches an inv code block and the optional output block after it.
var examplePattern = regexp.MustCompile("(?s)```inv\n(.*?)```\n(?:\n*```output\n(.*?)```)?")

// TestExamples runs the examples of each page in one interpreter, and those of the reference each in its own.
func TestExamples(t *testing.T) {
	for path, text := range readPages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			var interpreter *runtime.Interpreter
			var output, updated strings.Builder
			copied := 0 // updated replaces text[:copied]
			for _, match := range examplePattern.FindAllStringSubmatchIndex(text, -1) {
				if interpreter == nil || path == "reference.md" {
					interpreter = runtime.New(runtime.Options{
						Stdout: &output, Dir: t.TempDir(), Files: true, Programs: true, Workbook: xlsx.Workbook{}, Painter: picture.Painter{},
					})
				}
				output.Reset()
				code, start, end := text[match[2]:match[3]], match[4], match[5]
				if _, err := interpreter.Eval(t.Context(), code); err != nil {
					t.Fatalf("%s\n%v", code, err)
				}
				switch {
				case start == end || matchOutput(output.String(), text[start:end]):
				case *update:
					updated.WriteString(text[copied:start] + output.String())
					copied = end
				default:
					t.Errorf("%s\nactual:\n%s\nexpected:\n%s", code, output.String(), text[start:end])
				}
			}
			if copied > 0 {
				if err := os.WriteFile(path, []byte(updated.String()+text[copied:]), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

var numberPattern = regexp.MustCompile(`-?\d+(\.\d+)?(e[-+]\d+)?`)

// matchOutput compares two texts, ignoring white space. Numbers have a relative tolerance of 1%, since the kernels'
// rounding differs between processors.
func matchOutput(actual, expected string) bool {
	splitWords := func(text string) []string { return strings.Fields(numberPattern.ReplaceAllString(text, "0")) }
	isClose := func(a, b string) bool {
		x, _ := strconv.ParseFloat(a, 64)
		y, _ := strconv.ParseFloat(b, 64)
		return math.Abs(x-y) <= 0.01*math.Abs(y)
	}
	return slices.Equal(splitWords(actual), splitWords(expected)) &&
		slices.EqualFunc(numberPattern.FindAllString(actual, -1), numberPattern.FindAllString(expected, -1), isClose)
}

func TestLinkTargetsExist(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]+\.\w+|[\w./]+/)(#[\w-]+)?\)`)
	all := readPages(t)
	for path, text := range all {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		if !strings.HasPrefix(path, "..") && !strings.Contains(all["../README.md"], "(docs/"+path+")") {
			t.Errorf("the README does not list %s", path)
		}
	}
}
