package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

// display prints the value of an expression statement. On a terminal, data is truncated to the screen; a report never is.
func (c *console) display(v any) {
	screen := c.out.screen()
	var text string
	switch result := v.(type) {
	case *table.Table:
		title, rows, _ := strings.Cut(result.Report().String(), "\n")
		text = strings.TrimSuffix(title+"\n"+clipLines(rows, screen.Width), "\n")
	case report.Reporter:
		text = result.Report().Text(screen)
	default:
		text = clipToScreen(value.Brief(v), screen)
	}
	fmt.Fprintln(c.out, text)
}

func clipLines(text string, width int) string {
	if width <= 0 {
		return text
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = report.Truncate(line, width)
	}
	return strings.Join(lines, "\n")
}

// clipToScreen elides the middle of a text that is taller than the screen.
func clipToScreen(text string, screen report.Screen) string {
	if screen.Width == 0 {
		return text
	}
	if strings.HasPrefix(text, "[[") {
		text = clipLines(text, screen.Width)
	}
	var rows []string
	for line := range strings.Lines(text) {
		runes := []rune(line)
		for ; len(runes) > screen.Width+1; runes = runes[screen.Width:] {
			rows = append(rows, string(runes[:screen.Width]))
		}
		rows = append(rows, string(runes))
	}
	const tail = 3
	if head := screen.Height - tail - 3; len(rows) > head+tail+1 {
		notice := screen.ApplyStyle(report.Faint, fmt.Sprintf("... %d more lines; print shows them all", len(rows)-head-tail))
		return strings.TrimSuffix(strings.Join(rows[:head], ""), "\n") + "\n" + notice + "\n" + strings.Join(rows[len(rows)-tail:], "")
	}
	return text
}

// partialResultError is the error of an interrupted call that has a result so far to report.
type partialResultError interface {
	error
	report.Reporter
}

// printError prints an error, and returns the exit code for it.
func (c *console) printError(err error) int {
	if isInterruption(err) {
		fmt.Fprintln(c.err, "interrupted")
		if partial, ok := errors.AsType[partialResultError](err); ok {
			c.display(partial)
		}
		return exitInterrupted
	}
	text := "wellposed: " + err.Error()
	if located, ok := errors.AsType[*runtime.Error](err); ok {
		text = located.Render()
	}
	cause, sourceContext, found := strings.Cut(text, "\n")
	if fmt.Fprintln(c.err, c.err.screen().ApplyStyle(report.Red, cause)); found {
		fmt.Fprintln(c.err, sourceContext)
	}
	if errors.As(err, new(*runtime.AssertionError)) {
		return exitAssertion
	}
	if exit, ok := errors.AsType[*runtime.ExitError](err); ok {
		return exit.Code
	}
	return exitError
}
