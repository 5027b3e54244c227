//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

// TestMain runs the test binary as the command if WELLPOSED_TEST_AS_COMMAND is set.
func TestMain(m *testing.M) {
	if os.Getenv("WELLPOSED_TEST_AS_COMMAND") != "" {
		main()
	}
	os.Exit(m.Run())
}

// terminal is the command running in a pseudo-terminal.
type terminal struct {
	t       *testing.T
	command *exec.Cmd
	device  *os.File
	output  chan string
	unread  string
	timeout <-chan time.Time
}

func startTerminal(t *testing.T, dir string, env []string, args ...string) *terminal {
	t.Helper()
	self, _ := os.Executable()
	command := exec.CommandContext(t.Context(), self, args...)
	command.Dir = dir
	command.Env = append([]string{"WELLPOSED_TEST_AS_COMMAND=1", "TERM=xterm", "WELLPOSED_HISTORY=" + filepath.Join(dir, ".history")}, env...)
	device, err := pty.StartWithSize(command, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = device.Close(), command.Wait() })
	term := &terminal{t: t, command: command, device: device, output: make(chan string, 1<<16), timeout: time.After(2 * time.Minute)}
	go func() {
		defer close(term.output)
		for buffer := make([]byte, 1<<14); ; {
			n, err := device.Read(buffer)
			if term.output <- string(buffer[:n]); err != nil {
				return
			}
		}
	}()
	return term
}

// readMore waits for more output, and reports whether any can still come.
func (term *terminal) readMore() (open bool) {
	term.t.Helper()
	select {
	case more, open := <-term.output:
		term.unread += more
		return open
	case <-term.timeout:
		term.t.Fatalf("timeout after the output %q", term.unread)
		return false
	}
}

// waitForText consumes the output up to and including text, and returns what preceded it.
func (term *terminal) waitForText(text string) (before string) {
	term.t.Helper()
	for !strings.Contains(term.unread, text) {
		if !term.readMore() {
			term.t.Fatalf("the command ended without %q, after %q", text, term.unread)
		}
	}
	before, term.unread, _ = strings.Cut(term.unread, text)
	return before
}

func (term *terminal) sendKeys(keys string) { _, _ = term.device.WriteString(keys) }

// sendAndExpect waits for a new prompt, sends keys, and waits for expected, which must not occur in keys. Keys sent
// earlier would go through the terminal's own line discipline. The old prompt is redrawn on each key, so a new one is
// recognized by enableBracketedPaste.
func (term *terminal) sendAndExpect(keys, expected string) {
	term.t.Helper()
	term.waitForText(enableBracketedPaste)
	term.waitForText(" ") // the end of the prompt, which is drawn in raw mode
	term.sendKeys(keys)
	term.waitForText(expected)
}

func (term *terminal) waitForExit() int {
	term.t.Helper()
	for term.readMore() {
	}
	_ = term.command.Wait()
	return term.command.ProcessState.ExitCode()
}

func TestTabCompletesNamesArgumentsPathsAndFields(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "gauges.csv"), []byte("level;Q\n1,250;7\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	term := startTerminal(t, dir, nil)
	term.sendAndExpect("observations = read(\"gau\t\", deci\t\",\")\r", "")
	term.sendAndExpect("observa\t.le\t\r", "[1.25]\r\n")
	term.sendAndExpect(":va\t\r", "table of 1 row")
	term.sendAndExpect("help(linsp\t)\r", "evenly spaced")
	term.sendAndExpect("\x04", "")
	if code := term.waitForExit(); code != exitOK {
		t.Errorf("Ctrl-D gave the exit code %d", code)
	}
}

func TestPastedGoIsPreserved(t *testing.T) {
	t.Parallel()
	term := startTerminal(t, t.TempDir(), nil)
	term.sendAndExpect("func f(x float64) float64 {\r\ts := 0.0\r\tif x > 0 {\r\t\ts = 2 * x\r\t}\r\treturn s\r}\rf(21)\r", "42\r\n")
	term.sendAndExpect("\x1b[200~var\tlin\tfloat64 = 8\rlin * 11\x1b[201~\r", "88\r\n")
	term.sendAndExpect(":go\r", "")
	term.sendAndExpect("700 / 3\r", "233\r\n")
}

func TestMultilineHistoryPersists(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startTerminal(t, dir, nil)
	first.sendAndExpect("sum([100, # one\r", "")
	first.sendAndExpect("23])\r", "123\r\n")
	first.sendAndExpect("\x04", "")
	first.waitForExit()
	startTerminal(t, dir, nil).sendAndExpect("\x1b[A\r", "123\r\n")
}

func TestSearchRestoresCursorInWrappedEntry(t *testing.T) {
	t.Parallel()
	term := startTerminal(t, t.TempDir(), nil)
	entry := "sum([20, " + strings.Repeat("0, ", 40) + "22])"
	expectedRedraw := entry + strings.Repeat("\b", len("wp> "+entry)-80) + "\x1b[A"
	term.sendAndExpect(entry+"\r", "42\r\n")
	term.sendAndExpect("\x12[", "")
	if drawn := term.waitForText("search: ["); !strings.Contains(drawn, expectedRedraw) || !strings.Contains(drawn, "\x1b7\x1b[4m[\x1b[0m\x1b8") {
		t.Errorf("got %q", drawn)
	}
	term.sendKeys("\r")
	term.waitForText("42\r\n")
}

func TestCtrlCCancelsAndKeepsVariables(t *testing.T) {
	t.Parallel()
	term := startTerminal(t, t.TempDir(), nil)
	term.sendAndExpect("kept = 6; for i in 1..1e6 { for j in 1..1e6 { x = i * j } }\r", "Ctrl-C stops it")
	term.sendKeys("\x03")
	term.waitForText("interrupted\r\n")
	term.sendAndExpect("[1,\r", "")
	term.sendAndExpect("\x03", "^C")
	term.sendAndExpect("kept * 7\r", "42\r\n")
}

func TestScriptShowsProgressAndIsInterrupted(t *testing.T) {
	t.Parallel()
	term := startTerminal(t, t.TempDir(), nil, "--workers", "1", "-e", "model g(x) = -x^2\nfor i in 1..1e6 { r = mcmc(g, 0, warmup=1e8, draws=100) }")
	term.waitForText(" left")
	term.sendKeys("\x03")
	if code := term.waitForExit(); code != exitInterrupted {
		t.Errorf("got the exit code %d", code)
	}
}

func TestColorRespectsEnvironment(t *testing.T) {
	t.Parallel()
	for setting, colored := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		// -i keeps the command alive, since some systems discard unread output on exit.
		shown := startTerminal(t, t.TempDir(), []string{setting}, "-i", "-e", "plot([1, 3, 2]); nope").waitForText("unknown name")
		if strings.Contains(shown, "\x1b[31m") != colored || strings.Contains(shown, "\x1b[0m") != colored {
			t.Errorf("with %s: got %q", setting, shown)
		}
	}
}
