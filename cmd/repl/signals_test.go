//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startBlockedProgram starts the command on a script whose program writes to the returned pipe until it exits. The
// program prints 7 once the file "resume" exists in the command's directory.
func startBlockedProgram(t *testing.T, wrapper ...string) (command *exec.Cmd, pipe *os.File, stdout *strings.Builder) {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	self, _ := os.Executable()
	program := `exec 3>$0/pipe; while [ -d $0 ] && [ ! -e $0/resume ]; do sleep 0.01; done; echo {{x}}`
	arguments := append(wrapper, self, "-e", `g = external(["sh", "-c", "`+program+`", "`+dir+`"], inputs=["x"]); g(7)`)
	command, stdout = exec.CommandContext(t.Context(), arguments[0], arguments[1:]...), &strings.Builder{}
	command.Dir, command.Env, command.Stdout = dir, append(os.Environ(), "WELLPOSED_TEST_AS_COMMAND=1", "TMPDIR="+dir), stdout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = os.WriteFile(filepath.Join(dir, "pipe"), nil, 0) }).Stop() // only guards against a hang
	pipe, err := os.Open(filepath.Join(dir, "pipe"))                                                          // returns once the program has the other end
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = pipe.Close() })
	return command, pipe, stdout
}

func TestSIGHUPStopsRunningPrograms(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("SIGHUP is ignored, and the command would inherit that")
	}
	command, pipe, _ := startBlockedProgram(t)
	if err := command.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	_ = pipe.SetReadDeadline(time.Now().Add(2 * time.Minute)) // only guards against a hang
	if _, err := io.ReadAll(pipe); err != nil {
		t.Error("the program is still running: ", err)
	}
	if _ = command.Wait(); command.ProcessState.ExitCode() != exitInterrupted {
		t.Errorf("the command ended with %v; expected the exit code %d", command.ProcessState, exitInterrupted)
	}
}

func TestSIGHUPIsIgnoredUnderNohup(t *testing.T) {
	command, _, stdout := startBlockedProgram(t, "nohup")
	if err := errors.Join(command.Process.Signal(syscall.SIGHUP), os.WriteFile(filepath.Join(command.Dir, "resume"), nil, 0o600), command.Wait()); err != nil || stdout.String() != "7\n" {
		t.Errorf("got %q and the error %v; expected 7", stdout, err)
	}
}
