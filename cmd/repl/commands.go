package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/value"
)

const promptHelp = `Type a statement, such as x = 2 or sample(normal(0, sd=1), 3). The last value shown is ans.

  help()  help(NAME)  list the builtins, or explain one with an example
  :vars               list the variables
  :load FILE          run a script here
  :save FILE          write what has run as a script; :save! replaces a file
  :go                 switch to plain Go, and back
  :quit               exit, as Ctrl-D does

  Tab                 complete a name, a field, an argument or a path
  Up, Down, Ctrl-R    browse the history, or search it; ↵ is a line break
  Ctrl-C              cancel the running statement, or discard the input
`

var errQuit = errors.New("the user has quit")

func listCommands() []string { return []string{":go", ":help", ":load", ":quit", ":save", ":vars"} }

func isCommand(entry string) bool { return strings.HasPrefix(strings.TrimSpace(entry), ":") }

func (s *shell) runCommand(ctx context.Context, entry string) error {
	name, argument, _ := strings.Cut(strings.TrimSpace(entry), " ")
	argument = strings.TrimSpace(argument)
	switch name {
	case ":load", ":save", ":save!":
		path := strings.Trim(argument, `"'`)
		if path == "" {
			return fmt.Errorf("%s needs a file, as in %[1]s study.inv", name)
		}
		if name == ":load" {
			return s.evaluate(ctx, formatInclude(path), false)
		}
		return s.transcript.save(path, name == ":save!", s.console.err)
	case ":go":
		if argument != "" {
			return s.evaluate(ctx, argument, true)
		}
		s.inGo = !s.inGo
	case ":vars":
		fmt.Fprintln(s.console.out, clipLines(s.describeVariables().String(), s.console.out.screen().Width))
	case ":help", ":h", ":?":
		if argument == "" {
			fmt.Fprint(s.console.out, promptHelp)
			return nil
		}
		page, err := s.interpreter.Help(argument)
		if err != nil {
			return err
		}
		fmt.Fprintln(s.console.out, page)
	case ":quit", ":q", ":exit":
		return errQuit
	default:
		return fmt.Errorf("unknown command %s%s", name, report.SuggestOrList(name, listCommands()))
	}
	return nil
}

func (s *shell) describeVariables() *report.Report {
	if len(s.interpreter.Names()) == 0 {
		return report.New(report.Neutral, "no variables yet")
	}
	list := &report.Report{}
	rows := list.AddTable()
	for _, name := range s.interpreter.Names() {
		v, _ := s.interpreter.Get(name)
		preview, _, _ := strings.Cut(value.Brief(v), "\n")
		rows.AddRow(name, strings.TrimPrefix(value.Kind(v), "a "), report.Truncate(preview, 100))
	}
	return list
}

// complete returns the completions of line, each as a full line.
func (s *shell) complete(line string) (lines []string) {
	code := strings.Join(append(slices.Clip(s.pending), line), "\n")
	if isCommand(code) {
		name, argument, hasArgument := strings.Cut(strings.TrimLeft(line, " "), " ")
		for _, command := range listCommands() {
			if suffix, ok := strings.CutPrefix(command, name); ok && !hasArgument {
				lines = append(lines, line+suffix)
			}
		}
		if code = argument; !hasArgument {
			return lines
		}
		if name != ":help" && name != ":go" {
			code = `"` + strings.TrimLeft(argument, ` "`)
		}
	}
	for _, completion := range s.interpreter.Complete(code) {
		lines = append(lines, line+completion[len(code):])
	}
	return lines
}
