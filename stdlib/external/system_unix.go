//go:build unix

package external

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// isolateProcessGroup makes cancellation kill the command's children too, and shields it from the terminal's signals.
func isolateProcessGroup(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
}

// tryLock takes an exclusive lock that lasts until the file is closed, and reports false if another process has it.
// On a file system without locks it reports true.
func tryLock(file *os.File) (bool, error) {
	switch err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
	case err == nil, errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.ENOLCK):
		return true, nil
	case errors.Is(err, syscall.EWOULDBLOCK):
		return false, nil
	default:
		return false, err
	}
}

// replaceLockedFile durably renames source to path, which is open as locked, and closes that.
func replaceLockedFile(locked *os.File, source, path string) error {
	if err := os.Rename(source, path); err != nil {
		return err
	}
	if directory, err := os.Open(filepath.Dir(path)); err == nil {
		_ = errors.Join(directory.Sync(), directory.Close()) // not every file system can sync a directory
	}
	return locked.Close()
}
