package external

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/wellposed/wellposed/stdlib/report"
)

const (
	stdoutFile = "wellposed.stdout"
	stderrFile = "wellposed.stderr"
)

// runDirectory is the temporary working directory of one run.
type runDirectory struct {
	*runSpec
	dir       string
	arguments []string
}

// prepareDirectory creates a run's directory under root, or under the system's temporary directory if root is empty.
func (r *runSpec) prepareDirectory(root string, point []float64) (_ *runDirectory, err error) {
	d := &runDirectory{runSpec: r, arguments: make([]string, len(r.argumentPatterns))}
	for i, argument := range r.argumentPatterns {
		if d.arguments[i], err = argument.substitute(point); err != nil {
			return nil, err
		}
	}
	input, err := r.template.substitute(point)
	if err != nil {
		return nil, err
	}
	if d.dir, err = os.MkdirTemp(root, "wellposed-run-"); err != nil {
		return nil, err
	}
	for _, file := range r.Files {
		err = errors.Join(err, r.walkFiles(file, d.copyFile))
	}
	if r.Template != "" {
		err = errors.Join(err, d.writeFile(r.Input, strings.NewReader(input), 0o644))
	}
	if err != nil {
		return nil, errors.Join(err, d.remove())
	}
	return d, nil
}

// walkFiles visits a file, or a directory and its contents, with each destination relative to a run's directory.
func (r *runSpec) walkFiles(name string, visit func(path, destination string, info fs.FileInfo) error) error {
	var walk func(path, destination string) error
	walk = func(path, destination string) error {
		info, err := os.Stat(path) // follows links, so that a run cannot write through one
		if err == nil {
			err = visit(path, destination, info)
		}
		if err != nil || !info.IsDir() {
			return err
		}
		entries, err := os.ReadDir(path)
		for i := 0; i < len(entries) && err == nil; i++ {
			err = walk(filepath.Join(path, entries[i].Name()), filepath.Join(destination, entries[i].Name()))
		}
		return err
	}
	return walk(r.resolve(name), getDestination(name))
}

func (d *runDirectory) copyFile(path, destination string, info fs.FileInfo) error {
	if info.IsDir() {
		return os.MkdirAll(filepath.Join(d.dir, destination), 0o755)
	}
	// A copied directory may hold the input and output of a manual run, and a stale output must not be read as a result.
	if destination == filepath.Clean(d.Output) || destination == filepath.Clean(d.Input) {
		return nil
	}
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(d.writeFile(destination, source, info.Mode().Perm()), source.Close())
}

func (d *runDirectory) writeFile(destination string, content io.Reader, mode fs.FileMode) error {
	path := filepath.Join(d.dir, destination)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if mode&0o111 != 0 {
		// A process forked meanwhile would briefly inherit the open file, and executing it would fail with ETXTBSY.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func (d *runDirectory) remove() error { return os.RemoveAll(d.dir) }

// outputCheckInterval is the time between checks of the size of a running program's output.
const outputCheckInterval = 20 * time.Millisecond

// execute runs the program. failure is the reason that this run failed, if it did; err aborts the whole study.
func (d *runDirectory) execute(ctx context.Context) (failure, err error) {
	runContext, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	command := exec.CommandContext(runContext, d.path, d.arguments...)
	command.Dir = d.dir
	isolateProcessGroup(command)
	for name, stream := range map[string]*io.Writer{stdoutFile: &command.Stdout, stderrFile: &command.Stderr} {
		file, openErr := os.OpenFile(filepath.Join(d.dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if openErr != nil {
			return nil, openErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		*stream = file
	}
	if d.Timeout > 0 {
		defer time.AfterFunc(d.Timeout, func() { stop(d.newTimeoutError()) }).Stop()
	}
	go func() {
		for waitFor(runContext, outputCheckInterval) == nil {
			if err := d.enforceOutputLimit(); err != nil {
				stop(err)
			}
		}
	}()
	// An interrupted solver may print an early result and exit with status 0, so the contexts are checked first.
	switch runErr := command.Run(); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case runContext.Err() != nil:
		return context.Cause(runContext), nil
	case runErr == nil, errors.As(runErr, new(*exec.ExitError)):
		return runErr, nil
	default:
		return nil, runErr
	}
}

func (d *runDirectory) newTimeoutError() error {
	return fmt.Errorf("it timed out after %s s", report.FormatNumber(d.Timeout.Seconds()))
}
