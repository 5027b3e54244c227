package main

import (
	"bufio"
	"bytes"
	"io"
	"strings"
)

// pasteFilter removes bracketed paste sequences from the input, and converts the tabs between them to spaces.
type pasteFilter struct {
	input    *bufio.Reader
	pasting  bool
	filtered bytes.Buffer
}

func (f *pasteFilter) Read(p []byte) (int, error) {
	for f.filtered.Len() == 0 || f.input.Buffered() > 0 {
		key, err := f.input.ReadByte()
		switch {
		case err != nil:
			return 0, err
		case key == '\x1b' && f.skipSequence("[200~"):
			f.pasting = true
		case key == '\x1b' && f.skipSequence("[201~"):
			f.pasting = false
		case key == '\t' && f.pasting:
			f.filtered.WriteString(indent)
		default:
			f.filtered.WriteByte(key)
		}
	}
	return f.filtered.Read(p)
}

// skipSequence consumes sequence if it is next in the input. It does not block for bytes after the first mismatch.
func (f *pasteFilter) skipSequence(sequence string) bool {
	for n := 1; n <= len(sequence); n++ {
		if ahead, _ := f.input.Peek(n); string(ahead) != sequence[:n] {
			return false
		}
	}
	_, err := f.input.Discard(len(sequence))
	return err == nil
}

// redrawFilter works around two cursor-position bugs of readline in an entry that wraps.
type redrawFilter struct{ screen io.Writer }

func (f redrawFilter) Write(p []byte) (int, error) {
	const saveCursor, restoreCursor, up = "\x1b7", "\x1b8", "\x1b[A"
	text := string(p)
	switch text {
	case "\x1b[4m": // readline underlines a search match by rewriting it, and does not restore the cursor
		text = saveCursor + text
	case "\x1b[0m":
		text += restoreCursor
	default: // at the left edge, a backspace already goes up in some terminals
		text = strings.ReplaceAll(text, "\b"+up, up)
	}
	_, err := io.WriteString(f.screen, text)
	return len(p), err
}
