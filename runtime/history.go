package runtime

import (
	"strings"

	"github.com/wellposed/wellposed/lang"
)

// history is the source that has been run, for a report. The oldest entries are evicted above maxHistoryBytes, so that a
// long-running host has bounded memory.
type history struct {
	entries     []string
	size        int
	isTruncated bool
}

const maxHistoryBytes = 256 << 10

// add records a script, and returns a function that removes it again.
func (h *history) add(source *lang.Source, included bool) (undo func()) {
	entry := strings.TrimRight(source.Text, "\r\n")
	if included {
		entry = "# included file " + source.Name + "\n" + entry
	}
	for ; !included && h.size > maxHistoryBytes; h.entries = h.entries[1:] {
		h.size, h.isTruncated = h.size-len(h.entries[0])-entryOverheadBytes, true
	}
	before, size := len(h.entries), h.size
	h.entries, h.size = append(h.entries, entry), h.size+len(entry)+entryOverheadBytes
	return func() { h.entries, h.size = h.entries[:before], size }
}

const entryOverheadBytes = 32

func (h *history) String() string {
	text := strings.Join(h.entries, "\n")
	if h.isTruncated {
		return "# earlier input is left out\n" + text
	}
	return text
}
