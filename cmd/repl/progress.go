package main

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/wellposed/wellposed/runtime"
)

const (
	progressDelay  = time.Second // a shorter job shows no progress bar
	redrawInterval = 100 * time.Millisecond
)

// progressBar is the state of the progress line. The console's mutex guards it.
type progressBar struct {
	task    runtime.Progress // the latest report; its Total is 0 between tasks
	shown   bool
	midLine bool // a script has printed part of a line, which the bar must not overwrite
}

func (c *console) updateProgress(p runtime.Progress) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bar.task = p; p.Done >= p.Total {
		c.bar.task = runtime.Progress{}
	}
}

func (c *console) eraseBar() {
	if c.bar.shown {
		fmt.Fprint(c.err.w, "\r\x1b[K")
		c.bar.shown = false
	}
}

// startProgressBar draws progress on standard error, if that is a terminal, until stop is called.
func (c *console) startProgressBar() (stop func()) {
	if c.err.terminal == nil {
		return func() {}
	}
	startTime, done := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for delay := progressDelay; ; delay = redrawInterval {
			select {
			case <-done:
				return
			case <-time.After(delay):
				c.drawBar(time.Since(startTime))
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.eraseBar()
		c.bar.task = runtime.Progress{}
	}
}

func (c *console) drawBar(elapsed time.Duration) {
	width := c.err.screen().Width
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.bar.midLine {
		fmt.Fprint(c.err.w, "\r", clipLines(formatProgress(c.bar.task, elapsed), width-1), "\x1b[K")
		c.bar.shown = true
	}
}

// formatProgress returns a bar with the fraction done and the remaining time, or a spinner with the elapsed time if the
// task reports no steps.
func formatProgress(p runtime.Progress, elapsed time.Duration) string {
	if p.Total <= 0 || p.Done <= 0 {
		return fmt.Sprintf("%c running for %v; Ctrl-C stops it", []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")[elapsed/redrawInterval%10], elapsed.Truncate(time.Second))
	}
	const barWidth, maxRemaining = 24, 1e6 * float64(time.Hour)
	fraction := float64(p.Done) / float64(p.Total)
	remaining := time.Duration(min(float64(p.Elapsed)*(1-fraction)/fraction, maxRemaining))
	filled := int(fraction * barWidth)
	return fmt.Sprintf("%s %s%s %2d%%, %v left", p.Task, strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), int(100*fraction),
		(remaining + time.Second - 1).Truncate(time.Second))
}
