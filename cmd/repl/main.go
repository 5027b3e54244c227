// Command repl is the wellposed command: a prompt, and a runner of .inv scripts.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/plot/picture"
	"github.com/wellposed/wellposed/stdlib/table/xlsx"
	"github.com/wellposed/wellposed/stdlib/value"
)

// The exit codes.
const (
	exitOK          = 0
	exitError       = 1
	exitUsage       = 2
	exitAssertion   = 3
	exitInterrupted = 130
)

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	console := newConsole(stdout, stderr)
	code := runOnConsole(args, stdin, console)
	if err := console.out.writeErr; err != nil && code == exitOK {
		return console.printError(fmt.Errorf("the output is incomplete: %w", err))
	}
	return code
}

func runOnConsole(args []string, stdin io.Reader, console *console) int {
	stdout, stderr := console.out, console.err
	arguments, err := parseArguments(args)
	if err != nil {
		fmt.Fprintf(stderr, "wellposed: %v\nSee wellposed --help.\n", err)
		return exitUsage
	}
	options := runtime.Options{
		Stdout: console.out, Stderr: console.err, Display: console.display, Screen: console.out.screen,
		Seed: arguments.seed, Workers: arguments.workers, Files: true, Programs: true, Network: true,
		Workbook: xlsx.Workbook{}, Painter: picture.Painter{},
	}
	if arguments.file != "" {
		options.Args = append([]string{arguments.file}, arguments.programArguments...)
	}
	if !arguments.interactive && (arguments.code != nil || arguments.file != "") { // otherwise the prompt reads it
		options.Stdin = bufio.NewReader(stdin)
	}
	if console.err.terminal != nil {
		options.Progress = console.updateProgress
	}
	if arguments.json {
		options.Display = func(v any) { fmt.Fprintln(console.out, value.JSON(v)) }
	}
	in := runtime.New(options)
	switch {
	case arguments.version:
		fmt.Fprintln(stdout, "wellposed", runtime.Version())
		return exitOK
	case arguments.usage:
		fmt.Fprint(stdout, usage)
		return exitOK
	case arguments.help:
		page, err := in.Help(arguments.topic)
		if err != nil {
			fmt.Fprintln(stderr, "wellposed:", err)
			return exitUsage
		}
		fmt.Fprintln(stdout, page)
		return exitOK
	}
	return (&shell{interpreter: in, console: console}).runCommandLine(arguments, stdin)
}

// runCommandLine runs the script, if there is one, and then the prompt if there was none or -i was given.
func (s *shell) runCommandLine(arguments commandLine, stdin io.Reader) int {
	hasScript := arguments.code != nil || arguments.file != ""
	if arguments.seed != 0 {
		s.transcript.add(execution{code: fmt.Sprintf("seed(%d)", arguments.seed)})
	}
	for _, set := range arguments.overrides {
		if err := s.runInterruptible(func(ctx context.Context) error { return s.interpreter.Override(ctx, set.name, set.expression) }); err != nil {
			fmt.Fprint(s.console.err, "wellposed: --set ")
			return max(s.console.printError(err), exitUsage)
		}
		s.transcript.addOverride(set)
	}
	if !hasScript {
		return s.runPrompt(stdin)
	}
	code := s.runScript(arguments, stdin)
	if arguments.interactive && !s.terminated {
		return s.runPrompt(stdin)
	}
	if unused := s.interpreter.UnusedOverrides(); code == exitOK && len(unused) > 0 {
		fmt.Fprintf(s.console.err, "wellposed: --set %s changed nothing: the script has no such variable\n", unused[0])
		return exitUsage
	}
	return code
}

func (s *shell) runScript(arguments commandLine, stdin io.Reader) int {
	var name, code string
	var err error
	switch {
	case arguments.code != nil:
		name, code = "-e", *arguments.code
	case arguments.file == "-":
		name = "stdin"
		code, err = runtime.ReadScript(stdin)
	default:
		code = formatInclude(arguments.file)
	}
	if err == nil {
		err = s.runInterruptible(func(ctx context.Context) (err error) {
			if name == "" {
				_, err = s.interpreter.RunFile(ctx, arguments.file)
			} else {
				_, err = s.interpreter.Run(ctx, name, code)
			}
			return err
		})
	}
	if arguments.interactive {
		s.transcript.add(execution{code: code, err: err})
	}
	if exit, ok := errors.AsType[*runtime.ExitError](err); ok {
		return exit.Code
	} else if err != nil {
		return s.console.printError(err)
	}
	return exitOK
}
