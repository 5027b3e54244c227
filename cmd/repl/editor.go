package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/chzyer/readline"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// lineSource supplies the prompt's input lines. readLine returns io.EOF at the end, and errEntryCanceled on Ctrl-C.
type lineSource interface {
	readLine(prompt string) (string, error)
	addHistory(entry string)
	close()
}

var errEntryCanceled = errors.New("the entry was canceled")

// lineScanner reads a pipe or a file, without interpreting control characters.
type lineScanner struct {
	*bufio.Scanner
	prompts io.Writer
}

func newLineScanner(r io.Reader, prompts io.Writer) lineScanner {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, lang.MaxScript)
	return lineScanner{scanner, prompts}
}

func (p lineScanner) readLine(prompt string) (string, error) {
	if fmt.Fprint(p.prompts, prompt); p.Scan() {
		return p.Text(), nil
	}
	if errors.Is(p.Err(), bufio.ErrTooLong) {
		return "", errors.New("a line exceeds the limit of 16 MiB")
	}
	return "", cmp.Or(p.Err(), io.EOF)
}

func (lineScanner) addHistory(string) {}
func (lineScanner) close()            {}

// editor reads a terminal through readline.
type editor struct {
	instance *readline.Instance
	out      *consoleWriter
	complete func(line string) []string
}

const (
	// newlineMarker replaces a newline in the history, since readline stores and redraws only single lines.
	newlineMarker = "↵"
	indent        = "    "
	// These escape codes switch the terminal's bracketed paste mode.
	enableBracketedPaste, disableBracketedPaste = "\x1b[?2004h", "\x1b[?2004l"
)

func newEditor(out *consoleWriter, complete func(line string) []string) (*editor, error) {
	e := &editor{out: out, complete: complete}
	var err error
	e.instance, err = readline.NewEx(&readline.Config{
		HistoryFile: createHistoryFile(), HistoryLimit: maxHistoryLength, DisableAutoSaveHistory: true, HistorySearchFold: true,
		AutoComplete: e, EOFPrompt: "\n", Stdout: redrawFilter{out.w},
		Stdin:          readline.NewCancelableStdin(&pasteFilter{input: bufio.NewReader(readline.Stdin)}),
		FuncGetWidth:   func() int { return out.screen().Width },
		FuncIsTerminal: func() bool { return true },
	})
	return e, err
}

// createHistoryFile creates the history file with mode 0600 if it is absent, and returns its path, or "" on failure.
func createHistoryFile() string {
	path, set := os.LookupEnv("WELLPOSED_HISTORY")
	if directory, err := os.UserConfigDir(); err == nil && !set {
		path = filepath.Join(directory, "wellposed", "history")
		_ = os.MkdirAll(filepath.Dir(path), 0o700) // a failure shows when the file is opened
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil || file.Close() != nil || trimHistoryFile(path) != nil {
		return ""
	}
	return path
}

const maxHistoryLength = 2000

// trimHistoryFile keeps the last maxHistoryLength lines, and the file's mode. readline would trim it into a new file that
// other users can read.
func trimHistoryFile(path string) error {
	text, err := os.ReadFile(path)
	lines := slices.Collect(bytes.Lines(text))
	if err != nil || len(lines) <= maxHistoryLength {
		return err
	}
	return table.Replace(path, func(w *bufio.Writer) error {
		_, err := w.Write(bytes.Join(lines[len(lines)-maxHistoryLength:], nil))
		return err
	})
}

func (e *editor) readLine(prompt string) (string, error) {
	if e.out.console.bar.midLine { // readline would erase it
		fmt.Fprintln(e.out)
	}
	fmt.Fprint(e.out.w, enableBracketedPaste)
	defer fmt.Fprint(e.out.w, disableBracketedPaste)
	e.instance.SetPrompt(e.out.screen().ApplyStyle(report.Cyan, prompt))
	line, err := e.instance.Readline()
	if errors.Is(err, readline.ErrInterrupt) {
		return "", errEntryCanceled
	}
	return strings.ReplaceAll(line, newlineMarker, "\n"), err
}

func (e *editor) addHistory(entry string) {
	_ = e.instance.SaveHistory(strings.ReplaceAll(entry, "\n", newlineMarker)) // a full disk must not end the session
}

func (e *editor) close() { _ = e.instance.Close() }

// Do implements readline.AutoCompleter. After only white space, Tab indents, which also preserves pasted code.
func (e *editor) Do(line []rune, cursor int) (suffixes [][]rune, prefixLength int) {
	before := strings.ReplaceAll(string(line[:cursor]), newlineMarker, "\n")
	if strings.TrimSpace(before[strings.LastIndexByte(before, '\n')+1:]) == "" {
		return [][]rune{[]rune(indent)}, 0
	}
	for ; prefixLength < cursor; prefixLength++ {
		if r := line[cursor-prefixLength-1]; unicode.IsSpace(r) || strings.ContainsRune(`"'()[]{},=+*/^<>;`, r) {
			break
		}
	}
	candidates, width := e.complete(before), e.out.screen().Width
	for _, completion := range candidates {
		// readline divides by zero if it must list a candidate wider than the screen.
		if suffix := []rune(completion[len(before):]); len(candidates) == 1 || (readline.Runes{}).WidthAll(suffix)+prefixLength+2 < width {
			suffixes = append(suffixes, suffix)
		}
	}
	return suffixes, prefixLength
}
