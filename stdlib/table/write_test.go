package table

import (
	"bufio"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestRoundTripKeepsEveryBit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []float64{math.NaN(), math.Copysign(0, -1), math.Inf(1), math.Inf(-1), 5e-324, 1.234, 1 << 62, 999999999999999}
	labels := []string{"", "=1+1", "'=a", "-", "a,b;c", "say \"no\"", "two\nlines", "# 1"}
	for len(numbers) < 500 {
		if x := math.Float64frombits(random.Uint64()); !math.IsNaN(x) {
			numbers, labels = append(numbers, x), append(labels, "mill")
		}
	}
	x, site := Column{Name: "x", Numbers: numbers}, Column{Name: "@site", Labels: labels}
	sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	for _, name := range []string{"t.csv", "t.tsv", "t.json"} {
		for _, columns := range [][]Column{{x}, {site, x}, {x, site}} {
			path := filepath.Join(t.TempDir(), name)
			err := WriteFile(t.Context(), path, &Table{columns: columns}, nil)
			actual, readErr := ReadFile(t.Context(), path, ReadOptions{})
			if err != nil || readErr != nil {
				t.Fatal(name, err, readErr)
			}
			if !slices.EqualFunc(actual.columns, columns, func(a, b Column) bool {
				return a.Name == b.Name && slices.Equal(a.Labels, b.Labels) && slices.EqualFunc(a.Numbers, b.Numbers, sameBits)
			}) {
				t.Errorf("%s with %d columns: actual %.200s", name, len(columns), formatTable(actual))
			}
		}
	}
}

func TestCSVEscapesFormulas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	err := WriteFile(t.Context(), path, &Table{columns: []Column{{Name: "=s", Labels: []string{"@a"}}, {Name: "x", Numbers: []float64{-1}}}}, nil)
	if actual, _ := os.ReadFile(path); string(actual) != "'=s,x\n'@a,-1\n" {
		t.Errorf("actual %q, %v", actual, err)
	}
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	directory := t.TempDir()
	path, failure := filepath.Join(directory, "t.csv"), errors.New("disk full")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := Replace(path, func(w *bufio.Writer) error {
		_, _ = w.WriteString(strings.Repeat("new", 1<<16))
		return failure
	})
	content, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(directory); !errors.Is(err, failure) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("actual %v, the content %.10q and %d files", err, content, len(entries))
	}
}
