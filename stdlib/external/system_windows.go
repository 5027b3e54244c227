package external

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/windows"
)

// isolateProcessGroup makes cancellation kill the command's children too, through taskkill. A new process
// group keeps the console's Ctrl-C from reaching the command first.
func isolateProcessGroup(command *exec.Cmd) {
	command.SysProcAttr = &windows.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	command.Cancel = func() error {
		if exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(command.Process.Pid)).Run() != nil {
			return command.Process.Kill()
		}
		return nil
	}
}

// tryLock takes an exclusive lock that lasts until the file is closed, and reports false if another process has it.
// Windows locks are mandatory, so it locks a byte beyond any data: the one that format 1 locks.
func tryLock(file *os.File) (bool, error) {
	position := &windows.Overlapped{Offset: math.MaxUint32, OffsetHigh: math.MaxUint32}
	err := windows.LockFileEx(windows.Handle(file.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, position)
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

// replaceLockedFile renames source to path, which is open as locked. Windows cannot replace an open file.
func replaceLockedFile(locked *os.File, source, path string) error {
	if err := locked.Close(); err != nil {
		return err
	}
	return os.Rename(source, path)
}
