package golang_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
)

var (
	programCount = flag.Int("programs", 200, "how many generated programs to compare with compiled Go")
	firstSeed    = flag.Int("first", 0, "the seed of the first generated program")
)

// runCompiled builds source with the Go toolchain, and returns the result of each of the named funcs.
func runCompiled(t *testing.T, source string, funcs []string) (results []string) {
	t.Helper()
	tool, err := exec.LookPath("go")
	if err != nil || goruntime.GOARCH != "amd64" {
		t.Skip("needs the go command, and amd64, where the compiler does not emit fused multiply-add by default")
	}
	driver := "package main\nimport (\"encoding/json\"; \"os\")\nfunc main() { json.NewEncoder(os.Stdout).Encode([]string{" + strings.Join(funcs, "(), ") + "()}) }"
	dir := t.TempDir()
	for name, text := range map[string]string{"go.mod": "module compared\ngo 1.26", "main.go": driver, "funcs.go": source} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := exec.CommandContext(t.Context(), tool, "run", "-gcflags=-N -l", ".")
	var stderr strings.Builder
	command.Dir, command.Stderr, command.Env = dir, &stderr, append(os.Environ(), "GOAMD64=v1", "GOFLAGS=")
	output, err := command.Output()
	if err == nil {
		err = json.Unmarshal(output, &results)
	}
	if err != nil {
		t.Fatalf("%v\n%.3000s", err, stderr.String())
	}
	return results
}

func assertSameLog(t *testing.T, in *runtime.Interpreter, name, expected string) {
	t.Helper()
	result, err := in.Eval(t.Context(), name+"()")
	if err != nil {
		t.Errorf("%s: %v", name, renderError(err))
		return
	}
	actualLines, expectedLines := strings.Split(result.(string)+"\n", "\n"), strings.Split(expected+"\n", "\n")
	for i := range min(len(actualLines), len(expectedLines)) {
		if actualLines[i] != expectedLines[i] || i == len(actualLines)-1 && len(actualLines) != len(expectedLines) {
			t.Errorf("%s, line %d of its log:\n  actual %s\nexpected %s", name, i+1, actualLines[i], expectedLines[i])
			return
		}
	}
}

func TestGeneratedProgramsMatchCompiler(t *testing.T) {
	t.Parallel()
	const perBinary, imports = 250, "import (\"fmt\"; \"math\")\n"
	end := *firstSeed + *programCount
	if testing.Short() {
		end = *firstSeed + *programCount/20
	}
	for start := *firstSeed; start < end; start += perBinary {
		var texts, names []string
		for seed := start; seed < min(start+perBinary, end); seed++ {
			texts, names = append(texts, generateProgram(seed)), append(names, fmt.Sprint("run", seed))
		}
		for i, expected := range runCompiled(t, "package main\n"+imports+strings.Join(texts, ""), names) {
			in := runtime.New(runtime.Options{})
			if _, err := in.EvalGo(t.Context(), imports+texts[i]); err != nil {
				t.Errorf("%s: %v", names[i], renderError(err))
			} else {
				assertSameLog(t, in, names[i], expected)
			}
		}
		t.Logf("compared programs %d to %d", start, start+len(names)-1)
	}
}

// TestCornerCasesMatchCompiler covers the constructs that the generator does not emit.
func TestCornerCasesMatchCompiler(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("testdata/corners.go")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^func (case\w+)`).FindAllSubmatch(source, -1) {
		names = append(names, string(match[1]))
	}
	in := runtime.New(runtime.Options{})
	if _, err := in.EvalGo(t.Context(), string(source)); err != nil {
		t.Fatal(renderError(err))
	}
	for i, expected := range runCompiled(t, string(source), names) {
		assertSameLog(t, in, names[i], expected)
	}
}
