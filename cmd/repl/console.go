package main

import (
	"cmp"
	"io"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/wellposed/wellposed/stdlib/report"
)

// console is standard output and standard error, which share a terminal with the progress bar.
type console struct {
	out, err *consoleWriter
	mutex    sync.Mutex
	bar      progressBar
}

// consoleWriter is one of the console's two streams. A write first erases the progress bar.
type consoleWriter struct {
	console  *console
	w        io.Writer
	terminal *os.File // nil unless w is a terminal that supports ANSI escape codes
	writeErr error    // the first error from w
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{}
	c.out, c.err = &consoleWriter{console: c, w: stdout, terminal: asANSITerminal(stdout)}, &consoleWriter{console: c, w: stderr, terminal: asANSITerminal(stderr)}
	return c
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func asANSITerminal(w io.Writer) *os.File {
	if file, _ := w.(*os.File); isTerminal(w) && os.Getenv("TERM") != "dumb" && enableEscapes(file) {
		return file
	}
	return nil
}

func (o *consoleWriter) Write(text []byte) (int, error) {
	o.console.mutex.Lock()
	defer o.console.mutex.Unlock()
	if o.console.eraseBar(); o.terminal != nil && len(text) > 0 {
		o.console.bar.midLine = text[len(text)-1] != '\n'
	}
	n, err := o.w.Write(text)
	o.writeErr = cmp.Or(o.writeErr, err)
	return n, err
}

// screen queries the terminal on each call, since its window can be resized.
func (o *consoleWriter) screen() report.Screen {
	if o.terminal == nil {
		return report.Screen{}
	}
	width, height, err := term.GetSize(int(o.terminal.Fd()))
	if err != nil || width < 10 {
		width, height = 80, 24
	}
	return report.Screen{Width: width, Height: max(height, 8), Colour: os.Getenv("NO_COLOR") == ""}
}
