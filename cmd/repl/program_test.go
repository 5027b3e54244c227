package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func readTestFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// TestPrograms runs each program as a file, as a script and at the prompt. Its .out file is the output of compiled Go, for
// csv_means.go without the unused import that the compiler rejects.
func TestPrograms(t *testing.T) {
	paths, _ := filepath.Glob("testdata/programs/*.go")
	if len(paths) != 25 {
		t.Fatalf("found %d programs; expected 25", len(paths))
	}
	for _, path := range paths {
		source, expected := readTestFile(t, path), readTestFile(t, strings.TrimSuffix(path, ".go")+".out")
		for mode, arguments := range map[string][]string{"file": {path}, "script": {"-"}, "prompt": nil} {
			out, errs, code := runPiped(source, arguments...)
			if strings.Contains(source, "chan int") {
				if code != exitError || !strings.Contains(errs, "goroutines and channels cannot run") {
					t.Errorf("%s as %s: actual code %d and %q; expected an error about goroutines", path, mode, code, errs)
				}
			} else if out != expected || errs != "" || code != exitOK {
				t.Errorf("%s as %s: actual code %d and\n%s%s\nexpected\n%s", path, mode, code, out, errs, expected)
			}
		}
	}
}

func TestIdiomsMatchCompiledGo(t *testing.T) {
	if out, errs, _ := runPiped("", "testdata/idioms.go"); out != readTestFile(t, "testdata/idioms.out") || errs != "" {
		t.Errorf("actual\n%s%s", out, errs)
	}
}

func TestProgramArgumentsInputAndExitCode(t *testing.T) {
	t.Chdir(t.TempDir())
	source := `package main
import ("flag"; "fmt"; "os")
func main() {
	defer fmt.Println("not run")
	flag.Usage = func() { fmt.Println("usage") }
	seed := flag.Int("seed", 0, "")
	flag.Parse()
	var n int
	fmt.Scan(&n)
	fmt.Println(os.Args[0], *seed, flag.Args(), n)
	os.Exit(n)
}`
	if err := os.WriteFile("p.go", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, errs, code := runPiped("7\n", "p.go", "--seed", "3", "x"); out != "p.go 3 [x] 7\n" || errs != "" || code != 7 {
		t.Errorf("actual %q, %q and the code %d", out, errs, code)
	}
	if out, errs, code := runPiped("", "p.go", "-nope"); out != "usage\n" || !strings.Contains(errs, "not defined: -nope") || code != 2 {
		t.Errorf("actual %q, %q and the code %d", out, errs, code)
	}
}

func TestPromptSurvivesProgramExit(t *testing.T) {
	program := "/* A comment\nof two lines. */\npackage main\n\nimport \"log\"\n\nfunc main() { log.SetFlags(0); log.Fatal(getText()) }\n\nfunc getText() string { return \"failed\" }\n"
	for _, end := range []string{"\n\n", ":go\n:go\n"} {
		if out, errs, code := runPiped(program + end + "len(getText())\n"); out != "6\n" || !strings.HasPrefix(errs, "failed\n") || code != 1 {
			t.Errorf("after %q: actual %q, %q and the code %d", end, out, errs, code)
		}
	}
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, errors.New("no space left on device") }

func TestUnwritableOutputIsAnError(t *testing.T) {
	for _, arguments := range [][]string{{"-e", "1"}, {"-e", "print(1)"}, {"--json", "-e", "1"}, {"--version"}, {}} {
		var errs strings.Builder
		if code := run(arguments, strings.NewReader("1\n"), failingWriter{}, &errs); code != exitError || !strings.Contains(errs.String(), "no space left") {
			t.Errorf("%q: actual code %d and %q", arguments, code, errs.String())
		}
	}
}

func TestTrimmedHistoryKeepsItsMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	t.Setenv("WELLPOSED_HISTORY", path)
	if err := os.WriteFile(path, []byte("old\n"+strings.Repeat("new\n", maxHistoryLength)), 0o600); err != nil {
		t.Fatal(err)
	}
	before, _ := os.Stat(path)
	createHistoryFile()
	if after, err := os.Stat(path); err != nil || after.Mode() != before.Mode() || readTestFile(t, path) != strings.Repeat("new\n", maxHistoryLength) {
		t.Errorf("actual %+v, %v", after, err)
	}
}
