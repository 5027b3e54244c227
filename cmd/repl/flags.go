package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

const usage = `wellposed says whether a statistical inverse problem is well-posed, and solves it.

  wellposed                 start the prompt
  wellposed FILE.inv        run a script; - reads it from standard input
  wellposed FILE.go ARG...  run a Go program, with its own arguments
  wellposed -e CODE         run CODE
  wellposed help [NAME]     list the builtins, or explain one

  -i                  stay at the prompt after the script
  --set name=expr     set a variable, and skip the script's first assignment to it
  --seed N            start the random stream from N (default 0)
  --workers N         compute on N cores (default all); results do not depend on it
  --json              print each result as one line of JSON
  --version           print the version

Exit codes: 0 done, 1 error, 2 usage, 3 failed assert, 130 interrupted; or the code given to os.Exit.
`

// commandLine is the parsed command-line arguments.
type commandLine struct {
	file             string
	programArguments []string // those after a .go file
	code             *string
	interactive      bool
	overrides        []override
	seed             uint64
	workers          int
	json             bool

	version, usage, help bool
	topic                string
}

type override struct{ name, expression string }

func parseArguments(args []string) (r commandLine, err error) {
	flags := flag.NewFlagSet("wellposed", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("e", "", func(code string) error {
		if r.code != nil {
			code = *r.code + "\n" + code
		}
		r.code = &code
		return nil
	})
	flags.Func("set", "", func(text string) error {
		name, expression, found := strings.Cut(text, "=")
		if r.overrides = append(r.overrides, override{strings.TrimSpace(name), expression}); !found {
			return errors.New("expected name=expr")
		}
		return nil
	})
	flags.BoolVar(&r.interactive, "i", false, "")
	flags.Uint64Var(&r.seed, "seed", 0, "")
	flags.IntVar(&r.workers, "workers", 0, "")
	flags.BoolVar(&r.json, "json", false, "")
	flags.BoolVar(&r.version, "version", false, "")
	var words []string
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		words = append(words, flags.Arg(0)) // flags may follow the file
		if filepath.Ext(flags.Arg(0)) == ".go" {
			r.programArguments = flags.Args()[1:]
			break
		}
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		r.usage = true
	case err != nil:
		return r, err
	case r.workers < 0 || r.workers > maxWorkers:
		return r, fmt.Errorf("--workers is %d; expected an integer from 1 to %d", r.workers, maxWorkers)
	case len(words) > 0 && len(words) <= 2 && words[0] == "help":
		r.help, r.topic = true, strings.Join(words[1:], "")
	case len(words) > 1, len(words) == 1 && r.code != nil:
		return r, errors.New("expected one script file, or -e")
	case len(words) == 1:
		r.file = words[0]
	}
	return r, nil
}

const maxWorkers = 4096
