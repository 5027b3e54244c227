package table

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace replaces path atomically: write fills a temporary file in the same directory, which is then renamed, so a
// failure leaves the existing file unchanged. Permissions are preserved, and a symbolic link is followed.
func Replace(path string, write func(*bufio.Writer) error) error {
	if err := writeAndRename(path, write); err != nil {
		return wrapFileError(path, err)
	}
	return nil
}

func writeAndRename(path string, write func(*bufio.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := fs.FileMode(0o666)
	existing, err := os.Stat(path)
	exists := err == nil
	switch {
	case exists && !existing.Mode().IsRegular():
		return errors.New("the path is a directory or a device; expected a regular file")
	case exists && existing.Mode()&0o200 == 0:
		return errors.New("the file is read-only")
	case exists:
		mode = existing.Mode().Perm()
	}
	temporary, err := os.OpenFile(filepath.Join(filepath.Dir(path), "."+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() { _, _ = temporary.Close(), os.Remove(temporary.Name()) }()
	if exists {
		_ = temporary.Chmod(mode) // overrides the umask; fails harmlessly on a file system without permissions
	}
	w := bufio.NewWriterSize(temporary, 1<<16)
	if err := write(w); err != nil {
		return err
	}
	if err := errors.Join(w.Flush(), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}

// wrapFileError prefixes err with path, after removing the path that an fs.PathError would repeat.
func wrapFileError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if path == "" {
		return errors.New("the path is empty")
	}
	return fmt.Errorf("%s: %w", path, err)
}
