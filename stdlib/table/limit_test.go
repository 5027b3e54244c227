package table

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/num"
)

func TestOversizedFileIsRejected(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge.csv")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, MaxFileSize+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(t.Context(), path, ReadOptions{}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("actual %v", err)
	}
}

func TestTooManyCellsAreRejected(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a text of 128 MiB")
	}
	text := strings.Repeat(strings.Repeat(",", 1<<13)+"\n", 1<<14)
	_, err := Parse(t.Context(), []byte("a,b\n"+strings.Repeat("1,2\n", 500)+text), ReadOptions{})
	if err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("actual %v, expected an error that names the limit", err)
	}
}

func TestCellCountMatchesSplitting(t *testing.T) {
	const separators = 4
	for text, separator := range map[string]rune{
		"a,b,c\n1,2,3\n":                        ',',
		"\"a,a\",b,c\n1,\"2,\n,\",3\n":          ',',
		"  a \"b b\"\tc \r\n 1   2 3\r\n":       whitespace,
		"flow rate  b\tc\n1 000     2  3  \r\n": wideWhitespace,
	} {
		fits, overflows := checkCellCount(text, separator, num.MaxSize-separators), checkCellCount(text, separator, num.MaxSize-separators+1)
		if fits != nil || overflows == nil {
			t.Errorf("%q: error %v at the cell limit and %v one past it", text, fits, overflows)
		}
	}
}

// measureAllocation returns the bytes that f allocates. No other test may run concurrently.
func measureAllocation(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestReadFileDoesNotCopyText(t *testing.T) {
	const rows, line = 200_000, "0.123456789012345678,0.876543210987654321\r\n"
	path := filepath.Join(t.TempDir(), "t.csv")
	if err := os.WriteFile(path, []byte("\ufeff\"a\",\"b\"\r\n"+strings.Repeat(line, rows)), 0o600); err != nil {
		t.Fatal(err)
	}
	actual := measureAllocation(func() {
		if read, err := ReadFile(t.Context(), path, ReadOptions{}); read.Len() != rows {
			t.Errorf("actual %d rows, %v", read.Len(), err)
		}
	})
	if text, numbers := rows*len(line), rows*2*8; actual > text+text/2+numbers {
		t.Errorf("%d bytes were allocated for a text of %d and numbers of %d", actual, text, numbers)
	}
}

func TestSparseCellsAreRejectedWithBoundedMemory(t *testing.T) {
	var records []byte
	for i := range 12_000 { // each has a column of its own
		records = fmt.Appendf(records, "{\"c%d\": 1}\n", i)
	}
	actual := measureAllocation(func() {
		if _, err := Parse(t.Context(), records, ReadOptions{}); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("actual %v", err)
		}
	})
	if actual > 64<<20 {
		t.Errorf("%d bytes were allocated", actual)
	}
}
