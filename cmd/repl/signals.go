package main

import (
	"context"
	"errors"
	"math"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// cancelGracePeriod is the time that a canceled job has to stop before the process may exit.
const cancelGracePeriod = 3 * time.Second

func isInterruption(err error) bool { return errors.Is(err, context.Canceled) }

// runInterruptible runs a job with a progress bar. SIGINT, SIGTERM and SIGHUP cancel its context, which
// stops its programs and cluster jobs.
func (s *shell) runInterruptible(job func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup, a study must outlive its terminal
		signal.Notify(signals, syscall.SIGHUP)
	}
	var listening sync.WaitGroup
	listening.Go(func() { s.terminated = handleSignals(signals, cancel, func() { os.Exit(exitInterrupted) }) })
	defer func() { // a signal that arrived as the job ended is still handled
		signal.Stop(signals)
		close(signals)
		listening.Wait()
	}()
	defer s.console.startProgressBar()()
	return job(ctx)
}

// handleSignals calls cancel on each signal until the channel closes, and reports whether one was SIGTERM or SIGHUP.
// It calls exit if the job is stuck: on a signal more than cancelGracePeriod after the first (a quick second Ctrl-C must
// not lose the user's variables), or cancelGracePeriod after either of those two, which are not repeated.
func handleSignals(signals <-chan os.Signal, cancel, exit func()) (terminated bool) {
	var firstSignalTime time.Time
	exitTimer := time.AfterFunc(math.MaxInt64, exit)
	defer exitTimer.Stop()
	for received := range signals {
		if firstSignalTime.IsZero() {
			firstSignalTime = time.Now()
		}
		if cancel(); time.Since(firstSignalTime) > cancelGracePeriod {
			exit()
		}
		if received != os.Interrupt {
			terminated = true
			exitTimer.Reset(cancelGracePeriod)
		}
	}
	return terminated
}
