package main

import (
	"bufio"
	"errors"
	"fmt"
	"go/parser"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// transcript is the entries run at the prompt, as a script that replays them.
type transcript struct {
	entries []string
	// ansAssignment is the last entry that had a value, rewritten to assign it to ans. It replaces entries[ansIndex] if a
	// later entry uses ans.
	ansAssignment string
	ansIndex      int
	warningCount  int
	savedPaths    []string // the files that :save wrote, and may therefore replace
}

var (
	ansPattern     = regexp.MustCompile(`\bans\b`)
	pathUsePattern = regexp.MustCompile(`\b(include|read|write|report|external|slurm|file)\b`)
)

// add records an entry or, if it failed, the statements before the failure.
func (t *transcript) add(e execution) {
	if e.err == nil {
		t.addCode(e.code, e.isGo, e.hasValue)
		return
	}
	completed, remainder, isEffectFree := e.splitAtFailure()
	if t.addCode(completed, false, false); !isEffectFree {
		t.addWarning("this entry failed partway, and its side effects are not replayed:\n" + strings.TrimSpace(remainder))
	}
}

func (t *transcript) addOverride(set override) {
	t.addCode(set.name+" = "+set.expression, false, false)
	t.addWarning(fmt.Sprintf("--set gave %s, and skipped the next assignment to it, which this script does not skip", set.name))
}

// warningPrefix starts the comment at each point after which the script may diverge from the session.
const warningPrefix = "# MAY DIFFER"

func (t *transcript) addWarning(reason string) {
	t.entries = append(t.entries, warningPrefix+": "+strings.ReplaceAll(reason, "\n", "\n# "))
	t.warningCount++
}

func (t *transcript) addCode(code string, isGo, hasValue bool) {
	if strings.TrimSpace(code) == "" {
		return
	}
	if t.ansAssignment != "" && ansPattern.MatchString(code) {
		t.entries[t.ansIndex], t.ansAssignment = t.ansAssignment, ""
	}
	if hasValue {
		t.ansAssignment, t.ansIndex = bindAns(code, isGo), len(t.entries)
	}
	if isGo {
		code = "go {\n" + code + "\n}"
	}
	t.entries = append(t.entries, code)
}

func parseCode(code string) ([]lang.Statement, error) { return lang.Parse(&lang.Source{Text: code}) }

// findCompletePrefix returns the complete statements of code that end before the byte offset.
func findCompletePrefix(code string, offset int) string {
	for {
		if offset = strings.LastIndexAny(code[:offset], ";\n"); offset < 0 {
			return ""
		}
		if _, err := parseCode(code[:offset]); err == nil {
			return code[:offset+1]
		}
	}
}

// bindAns rewrites an entry that ends in an expression so that it also assigns ans. It returns "" for any other entry.
func bindAns(code string, isGo bool) string {
	if isGo {
		last := strings.LastIndexAny(code, ";\n") + 1
		if _, err := parser.ParseExpr(code); err == nil {
			last = 0
		} else if _, err := parser.ParseExpr(code[last:]); err != nil {
			return ""
		}
		return "go {\n" + code[:last] + "ans := " + code[last:] + "\n}\nans"
	}
	statements, _ := parseCode(code)
	if len(statements) == 0 {
		return ""
	}
	statement, ok := statements[len(statements)-1].(*lang.ExprStatement)
	if !ok {
		return ""
	}
	before := findCompletePrefix(code, statement.Value.FirstSpan().Start)
	return before + "ans = " + strings.TrimSpace(code[len(before):]) + "\nans"
}

func (t *transcript) save(path string, replace bool, messages io.Writer) error {
	if len(t.entries) == 0 {
		return errors.New("nothing has run yet, so there is nothing to save")
	}
	if _, err := os.Lstat(path); err == nil && !replace && !slices.Contains(t.savedPaths, path) {
		return fmt.Errorf("%s exists; :save! %[1]s replaces it", path)
	}
	script := strings.Join(t.entries, "\n") + "\n"
	if slices.Contains(t.entries, formatInclude(path)) {
		return fmt.Errorf("%s was loaded here, so the saved script must include it; choose another name", path)
	}
	err := table.Replace(path, func(w *bufio.Writer) error {
		_, err := w.WriteString(script)
		return err
	})
	if err != nil {
		return err
	}
	t.savedPaths = append(t.savedPaths, path)
	fmt.Fprintf(messages, "saved %s\n", path)
	if t.warningCount > 0 {
		fmt.Fprintf(messages, "warning: it may not replay to the state of this session; see %s marked %q\n", report.FormatCount(t.warningCount, "comment"), warningPrefix)
	}
	if filepath.Dir(path) != "." && pathUsePattern.MatchString(script) {
		fmt.Fprintln(messages, "note: when it runs, its paths will be relative to its own directory")
	}
	return nil
}

func formatInclude(path string) string {
	return "include " + strconv.Quote(filepath.ToSlash(filepath.Clean(path)))
}
