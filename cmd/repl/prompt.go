package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/report"
)

// shell is an interpreter with the console that it writes to, and the state of the prompt.
type shell struct {
	interpreter *runtime.Interpreter
	console     *console
	transcript  transcript
	inGo        bool
	pending     []string // the lines of an incomplete entry
	// nextCommand is a command that has been read, and has ended a Go program that must run first.
	nextCommand string
	// terminated is set once the process has received SIGTERM or SIGHUP.
	terminated bool
}

// runPrompt reads and runs entries until the input ends. Errors at a terminal do not affect the exit code; piped input
// exits with the code of its first error.
func (s *shell) runPrompt(stdin io.Reader) (code int) {
	source, err := s.openLineSource(stdin)
	if err != nil {
		return s.console.printError(err)
	}
	defer source.close()
	isInteractive, line := isTerminal(stdin), 1
	if isInteractive { // a Ctrl-C that comes between two entries must not end the process
		ignored := make(chan os.Signal, 1)
		signal.Notify(ignored, os.Interrupt)
		defer signal.Stop(ignored)
	}
	for !s.terminated {
		entry, err := s.readEntry(source)
		switch {
		case errors.Is(err, io.EOF):
			return code
		case errors.Is(err, errEntryCanceled):
			continue
		case err != nil:
			return s.console.printError(err)
		}
		if strings.TrimSpace(entry) != "" {
			source.addHistory(entry)
			err = s.runInterruptible(func(ctx context.Context) error { return s.runEntry(ctx, entry) })
		}
		switch {
		case errors.Is(err, errQuit):
			return code
		case err == nil:
		case isInteractive:
			s.console.printError(err)
		case isInterruption(err):
			return s.console.printError(err)
		default:
			if failed := s.console.printError(offsetErrorLine(err, entry, line)); code == exitOK {
				code = failed
			}
		}
		line += 1 + strings.Count(entry, "\n")
	}
	return exitInterrupted
}

func (s *shell) openLineSource(stdin io.Reader) (lineSource, error) {
	if !isTerminal(stdin) {
		return newLineScanner(stdin, io.Discard), nil
	}
	out := s.console.out
	if out.terminal == nil { // standard output is redirected, so the prompt goes to standard error
		out = s.console.err
	}
	fmt.Fprintln(out, out.screen().ApplyStyle(report.Faint, "wellposed "+runtime.Version()+". :help lists the keys, help() the builtins; Ctrl-D quits."))
	if out.terminal == nil {
		return newLineScanner(stdin, out), nil
	}
	return newEditor(out, s.complete)
}

// readEntry reads lines until they form complete statements. At the end of the input it returns an incomplete entry as it is.
func (s *shell) readEntry(source lineSource) (string, error) {
	defer func() { s.pending = nil }()
	if command := s.nextCommand; command != "" {
		s.nextCommand = ""
		return command, nil
	}
	prompt, incomplete := "wp> ", s.interpreter.Incomplete
	if s.inGo {
		prompt, incomplete = "go> ", s.interpreter.IncompleteGo
	}
	for ; ; prompt = "... " {
		line, err := source.readLine(prompt)
		if errors.Is(err, io.EOF) && s.pending != nil {
			return strings.Join(s.pending, "\n"), nil
		}
		if err != nil {
			return "", err
		}
		if isCommand(line) && isOpenProgram(strings.Join(s.pending, "\n"), false) {
			s.nextCommand = line
			return strings.Join(s.pending, "\n"), nil
		}
		s.pending = append(s.pending, strings.TrimPrefix(line, "\ufeff"))
		if entry := strings.Join(s.pending, "\n"); isCommand(entry) || !incomplete(entry) && !isOpenProgram(entry, strings.Contains(line, "\n")) {
			return entry, nil
		}
	}
}

func (s *shell) runEntry(ctx context.Context, entry string) error {
	word := strings.TrimSpace(entry)
	if _, isVariable := s.interpreter.Get(word); !isVariable && (word == "exit" || word == "quit" || word == "help") {
		entry = ":" + word
	}
	if isCommand(entry) {
		return s.runCommand(ctx, entry)
	}
	return s.evaluate(ctx, entry, s.inGo)
}

func (s *shell) evaluate(ctx context.Context, code string, isGo bool) error {
	evaluate := s.interpreter.Eval
	if isGo {
		evaluate = s.interpreter.EvalGo
	}
	v, err := evaluate(ctx, code)
	s.transcript.add(execution{code: code, isGo: isGo, hasValue: v != nil, err: err})
	if v != nil && err == nil {
		return s.interpreter.Set("ans", v)
	}
	return err
}

// offsetErrorLine makes the position of an error in a piped entry relative to the input, in which the entry starts at line.
func offsetErrorLine(err error, entry string, line int) error {
	located, ok := errors.AsType[*runtime.Error](err)
	if !ok || located.Span.Source.Text != entry {
		return err
	}
	moved := *located
	source := &lang.Source{Name: "stdin", Text: strings.Repeat("\n", line-1) + entry}
	moved.Span = lang.Span{Source: source, Start: located.Span.Start + line - 1, End: located.Span.End + line - 1}
	return &moved
}
