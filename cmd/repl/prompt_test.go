package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/report"
)

func runPiped(input string, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	code = run(args, strings.NewReader(input), &out, &errs)
	return out.String(), errs.String(), code
}

func TestPipedInputContinuesAfterError(t *testing.T) {
	out, errs, code := runPiped("x = [1,\r\n 2]\r\n\r\nnope\r\nsum(x)\r\nans * 2\r\n:go\r\ny := 7 / 2\r\ny\r\n:go\r\n:quit\r\n99\r\n")
	if out != "3\n6\n3\n" || !strings.HasPrefix(errs, "stdin:4:1: unknown name nope") || code != exitError {
		t.Errorf("got %q, %q and the code %d", out, errs, code)
	}
}

func TestIncompleteInputIsAnError(t *testing.T) {
	if _, errs, code := runPiped("x = [1,\n"); code != exitError || !strings.HasPrefix(errs, "stdin:1:") {
		t.Errorf("got %q and the code %d", errs, code)
	}
}

func TestSavedScriptReplays(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("start.inv", []byte("k = 10\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	session := `:load start.inv
a = 2; b = nope; c = 3
z = 1; (a + k) # shown
ans * sample(uniform(0, 1), 1)
:go
func twice(x float64) float64 {
	return 2 * x
}
twice(a)
:go
ans + twice(1)
:save start.inv
:save! start.inv
:save s.inv
`
	typed, errs, _ := runPiped(session, "--seed", "5")
	replayed, replayErrs, code := runPiped("", "s.inv")
	if script, _ := os.ReadFile("s.inv"); replayed != typed || code != exitOK || strings.Count(typed, "\n") != 4 {
		t.Errorf("typed:\n%s%s\nreplayed:\n%s%s\nscript:\n%s", typed, errs, replayed, replayErrs, script)
	}
	if kept, _ := os.ReadFile("start.inv"); string(kept) != "k = 10\n" || !strings.Contains(errs, "start.inv exists") {
		t.Errorf("the loaded file became %q, with %s", kept, errs)
	}
}

func TestSavedScriptReplaysOrWarns(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("half.inv", []byte("x = 5\nnope\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const start, state = "x = 1; X = normal(0, sd=1)\n", "\nprint(x, sample(X, 1))\n"
	for failing, replays := range map[string]bool{
		"x = )":                             true,
		"x = 2; x = sqrt(nope); x = 3":      true,
		"x = sample(Xx, 1)":                 true,
		"x = smaple(X, 1)":                  true,
		"assert x > sqrt(4)":                true,
		`include "absent.inv"`:              true,
		"func f() float64 { return nope }":  true,
		"for i in 1..3 { x += i; nope }":    false,
		"if x > 0 {\n x = 7\n nope\n}":      false,
		":load half.inv":                    false,
		"x = sample(X, 1) + nope":           false,
		"go { x = 4; panic(1) }":            false,
		":go x = 4; var v []int; v[0] = 1":  false,
		"func f() { x = 4; panic(1) }\nf()": false,
	} {
		typed, notes, _ := runPiped(start + failing + state + ":save! s.inv\n")
		replayed, errs, code := runPiped("", "s.inv")
		script, _ := os.ReadFile("s.inv")
		warned, marked := strings.Contains(notes, "may not replay"), strings.Contains(string(script), warningPrefix)
		if code != exitOK || (replayed == typed) != replays || warned == replays || marked == replays {
			t.Errorf("%s\ntyped:\n%s%s\nreplayed:\n%s%s\nscript:\n%s", failing, typed, notes, replayed, errs, script)
		}
	}
	for _, args := range [][]string{{"-i", "half.inv"}, {"-i", "--set", "x=2", "-e", "x = 3"}} {
		if _, notes, _ := runPiped(":save! s.inv\n", args...); !strings.Contains(notes, "may not replay") {
			t.Errorf("%v: got %q", args, notes)
		}
	}
}

func TestSIGTERMAfterSIGINTTerminates(t *testing.T) {
	signals, canceled := make(chan os.Signal, 2), false
	signals <- os.Interrupt
	signals <- syscall.SIGTERM
	close(signals)
	if terminated := handleSignals(signals, func() { canceled = true }, func() {}); !terminated || !canceled {
		t.Errorf("terminated is %v and cancelled %v", terminated, canceled)
	}
}

func TestPromptKeepsVariablesOfFailedScript(t *testing.T) {
	out, _, _ := runPiped(":vars\n", "-i", "-e", "v = [1, 2]; nope")
	if out != "v  vector of 2  [1, 2]\n" {
		t.Errorf("got %q", out)
	}
}

func TestProgressShowsRemainingTime(t *testing.T) {
	actual := formatProgress(runtime.Progress{Task: "sampling", Done: 25, Total: 100, Elapsed: 30 * time.Second}, time.Minute)
	if !strings.HasPrefix(actual, "sampling ██████░") || !strings.HasSuffix(actual, " 25%, 1m30s left") {
		t.Errorf("got %q", actual)
	}
}

func TestLongValueIsClippedToScreen(t *testing.T) {
	actual := clipToScreen("start"+strings.Repeat("x", 4000)+"end", report.Screen{Width: 40, Height: 12})
	if !strings.HasPrefix(actual, "start") || !strings.HasSuffix(actual, "end") || len(actual) > 40*11 {
		t.Errorf("got %q", actual)
	}
}
