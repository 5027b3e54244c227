package runtime

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

// RunFile is Eval for a file. It needs no permission, since the host chose the file. Paths in the file are relative to
// its directory. A file whose name ends in .go is plain Go, and its paths are relative to Options.Dir.
func (in *Interpreter) RunFile(ctx context.Context, path string) (any, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(in.options.Dir, path)
	}
	return in.runGuarded(ctx, func(env *value.Env) (any, error) { return in.runFile(env, path) })
}

func (h host) Include(env *value.Env, name string) error {
	path, err := env.Path(name)
	if err != nil {
		return fmt.Errorf("include: %w", err)
	}
	if h.includeStack == nil { // called from Eval, so there is no outermost file
		h.includeStack = []string{""}
		defer func() { h.includeStack = nil }()
	}
	_, err = h.runFile(env, path)
	return err
}

func (in *Interpreter) runFile(env *value.Env, path string) (any, error) {
	if slices.Contains(in.includeStack, path) {
		return nil, fmt.Errorf("%s includes itself", path)
	}
	if len(in.includeStack) > lang.MaxNesting {
		return nil, fmt.Errorf("include depth exceeds the limit of %d", lang.MaxNesting)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := ReadScript(file)
	_ = file.Close() // it was only read
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	in.includeStack = append(in.includeStack, path)
	defer func() { in.includeStack = in.includeStack[:len(in.includeStack)-1] }()
	if filepath.Ext(path) == ".go" { // its paths are relative to the working directory, as in compiled Go
		return nil, in.runGoSource(env, &lang.Source{Name: path, Text: text})
	}
	inner := *env
	inner.Dir = filepath.Dir(path)
	return in.runSource(&inner, &lang.Source{Name: path, Text: text})
}

// ReadScript reads a script's text as RunFile does, for a host that has no file.
func ReadScript(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, lang.MaxScript+1))
	if len(data) > lang.MaxScript {
		return "", lang.ErrTooLong
	}
	if err != nil {
		return "", err
	}
	return table.Decode(data)
}
