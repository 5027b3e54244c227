package runtime_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
)

var update = flag.Bool("update", false, "rewrite the mismatched expected output of the transcripts selected with -run")

// TestTranscripts replays testdata/*.txt. In a transcript:
//
//	== a name        starts a case, with a new interpreter and an empty directory
//	> code           is input, and ". more" continues it
//	any other line   is the expected output; "..." matches any text, also across lines
//	error 1:5: text  is the expected error, and may contain "..." too
//
// Blank lines and lines that start with # are ignored.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no transcripts: ", err)
	}
	for _, path := range paths {
		transcript := readTranscript(t, path)
		if *update {
			t.Cleanup(func() { transcript.writeUpdates(t) }) // runs after the parallel subtests
		}
		for _, c := range transcript.cases {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txt")+"/"+c.name, func(t *testing.T) {
				t.Parallel()
				c.replay(t, path)
			})
		}
	}
}

type transcript struct {
	path  string
	lines []string
	cases []*transcriptCase
}

type transcriptCase struct {
	name      string
	exchanges []*exchange
}

// exchange is one input with its expected output.
type exchange struct {
	input, expected []string
	line            int  // 1-based number of the first input line
	start, end      int  // the expected output is transcript.lines[start:end]
	updated         bool // -update has replaced expected
}

func readTranscript(t *testing.T, path string) *transcript {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	result := &transcript{path: path, lines: strings.Split(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")}
	var last *exchange
	for i, line := range result.lines {
		switch {
		case strings.TrimSpace(line) == "" || line[0] == '#':
		case strings.HasPrefix(line, "== "):
			result.cases, last = append(result.cases, &transcriptCase{name: line[3:]}), nil
		case strings.HasPrefix(line, "> ") && len(result.cases) > 0:
			last = &exchange{line: i + 1, input: []string{line[2:]}, start: i + 1, end: i + 1}
			c := result.cases[len(result.cases)-1]
			c.exchanges = append(c.exchanges, last)
		case last == nil:
			t.Fatalf("%s:%d: output line without a preceding input", path, i+1)
		case strings.HasPrefix(line, ". ") && last.expected == nil:
			last.input, last.start, last.end = append(last.input, line[2:]), i+1, i+1
		default:
			last.expected, last.end = append(last.expected, line), i+1
		}
	}
	return result
}

func (c *transcriptCase) replay(t *testing.T, path string) {
	var output strings.Builder
	interpreter := runtime.New(runtime.Options{Stdout: &output, Stderr: &output, Dir: t.TempDir(), Files: true, Programs: true})
	for _, e := range c.exchanges {
		output.Reset()
		_, err := interpreter.Eval(t.Context(), strings.Join(e.input, "\n"))
		if located := (*runtime.Error)(nil); errors.As(err, &located) {
			line, column := located.Span.Position()
			fmt.Fprintf(&output, "error %d:%d: %v", line, column, located.Err)
		} else if err != nil {
			t.Fatalf("%s:%d: error without a position: %v", path, e.line, err)
		}
		actual := strings.FieldsFunc(output.String(), func(r rune) bool { return r == '\n' })
		expectsError := slices.ContainsFunc(e.expected, func(line string) bool { return strings.HasPrefix(line, "error ") })
		sameOutcome := (err != nil) == expectsError
		switch {
		case sameOutcome && matchLines(e.expected, actual):
		case sameOutcome && *update: // -update never turns a success into an error, or the reverse
			e.expected, e.updated = mergeExpected(e.expected, actual), true
		default:
			t.Errorf("%s:%d: %s\nactual:\n%s\nexpected:\n%s", path, e.line, e.input[0], strings.Join(actual, "\n"), strings.Join(e.expected, "\n"))
		}
	}
}

// matchLines reports whether actual matches patterns, in which "..." matches any text.
func matchLines(patterns, actual []string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(patterns, "\n")), `\.\.\.`, ".*")
	return regexp.MustCompile("(?s)^" + expression + "$").MatchString(strings.Join(actual, "\n"))
}

// mergeExpected returns patterns that match actual. It keeps the old patterns, with their wildcards, that still
// match the start of actual, its end, or a single line in between.
func mergeExpected(patterns, actual []string) []string {
	var head, tail []string
	for keep := len(patterns); keep > 0 && head == nil; keep-- {
		for n := 1; n <= len(actual) && head == nil && patterns[keep-1] != "..."; n++ {
			if matchLines(patterns[:keep], actual[:n]) {
				head, patterns, actual = patterns[:keep], patterns[keep:], actual[n:]
			}
		}
	}
	for skip := 0; skip < len(patterns) && tail == nil; skip++ {
		for n := len(actual) - 1; n >= 0 && tail == nil && patterns[skip] != "..."; n-- {
			if matchLines(patterns[skip:], actual[n:]) {
				tail, patterns, actual = patterns[skip:], patterns[:skip], actual[:n]
			}
		}
	}
	middle := slices.Clone(actual)
	for i, line := range middle {
		if j := slices.IndexFunc(patterns, func(p string) bool { return p != "..." && matchLines([]string{p}, []string{line}) }); j >= 0 {
			middle[i] = patterns[j]
		}
	}
	return slices.Concat(head, middle, tail)
}

// writeUpdates rewrites the transcript's file if any exchange was updated.
func (tr *transcript) writeUpdates(t *testing.T) {
	lines := slices.Clone(tr.lines)
	for _, c := range slices.Backward(tr.cases) {
		for _, e := range slices.Backward(c.exchanges) {
			if e.updated {
				lines = slices.Replace(lines, e.start, e.end, e.expected...)
			}
		}
	}
	if slices.Equal(lines, tr.lines) {
		return
	}
	if err := os.WriteFile(tr.path, []byte(strings.Join(lines, "\n")), 0o644); err != nil {
		t.Error(err)
	}
}
