//go:build unix

package external_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"hash/crc64"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/wellposed/wellposed/stdlib/external"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

// storedCase is the program whose runs at 1, 2 and 3 are in testdata/format-*.db. It squares its input.
type storedCase struct {
	dir, path string
	warnings  []string
}

func newStoredCase(t *testing.T, content []byte) *storedCase {
	t.Helper()
	dir := t.TempDir()
	writeFile(t, dir, "runs.db", string(content))
	writeFile(t, dir, "sim", "#!/bin/sh\necho $(($1 * $(cat deck)))\n")
	writeFile(t, dir, "deck.tpl", "{{x:%d}}")
	writeFile(t, dir, "mesh", "coarse")
	return &storedCase{dir: dir, path: filepath.Join(dir, "runs.db")}
}

// open declares the program with a new handle on the cache, which is unlocked between calls.
func (c *storedCase) open() (*external.Program, error) {
	c.warnings = nil
	return external.New(context.Background(), external.Options{
		Dir: c.dir, Command: []string{"./sim", "{{x}}"}, Inputs: []string{"x"}, Template: "deck.tpl", Input: "deck", Files: []string{"mesh"},
		Cache: external.NewCache(c.path), Warn: func(message string) { c.warnings = append(c.warnings, message) },
	})
}

// checkSquares evaluates the program at 1 to n, checks the results, and returns the number of new runs.
func (c *storedCase) checkSquares(t *testing.T, n int) int {
	t.Helper()
	p := testutil.Must(c.open())
	for i, y := range testutil.Must(evaluateRange(context.Background(), p, n)) {
		if y != float64((i+1)*(i+1)) {
			t.Fatalf("the output at %d is %v", i+1, y)
		}
	}
	return p.Runs()
}

func readFile(path string) []byte { return testutil.Must(os.ReadFile(path)) }

// Each file was written by the release that introduced its format, and every later release must open it.
func TestStoredCachesAnswerEveryRun(t *testing.T) {
	for _, name := range []string{"testdata/format-1.db", "testdata/format-2.db"} {
		c := newStoredCase(t, readFile(name))
		for range 2 {
			if runCount := c.checkSquares(t, 3); runCount != 0 || c.warnings != nil {
				t.Errorf("%s: %d new runs and the warnings %q; expected none", name, runCount, c.warnings)
			}
		}
		if !bytes.Equal(readFile(c.path), readFile("testdata/format-2.db")) {
			t.Errorf("%s: the file differs from format-2.db after opening", name)
		}
	}
}

func encodeFloat(x float64) []byte { return binary.LittleEndian.AppendUint64(nil, math.Float64bits(x)) }

// buildFormat1 returns format-1.db extended by bbolt to the runs at 1 to n, whose keys are verified by their points.
func buildFormat1(t *testing.T, n int) []byte {
	t.Helper()
	path := newStoredCase(t, readFile("testdata/format-1.db")).path
	db := testutil.Must(bbolt.Open(path, 0o644, nil))
	testutil.Must(0, db.Update(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			for x := 4.0; x <= float64(n) && len(name) == sha256.Size; x++ {
				key := sha256.Sum256(encodeFloat(x))
				testutil.Must(0, bucket.Put(key[:], append(encodeFloat(x*x), encodeFloat(x)...)))
			}
			return nil
		})
	}))
	testutil.Must(0, db.Close())
	return readFile(path)
}

func TestMigrationKeepsEveryRunOfADeepTree(t *testing.T) {
	const runCount = 3000 // enough for branch pages
	c := newStoredCase(t, buildFormat1(t, runCount))
	link := filepath.Join(c.dir, "link.db")
	testutil.Must(0, os.Symlink(c.path, link))
	testutil.Must(0, os.Chmod(c.path, 0o660))
	target := c.path
	c.path = link
	if newRunCount := c.checkSquares(t, runCount); newRunCount != 0 || c.warnings != nil {
		t.Errorf("%d new runs and the warnings %q; expected none", newRunCount, c.warnings)
	}
	if mode := testutil.Must(os.Stat(target)).Mode(); mode != 0o660 || !bytes.HasPrefix(readFile(target), []byte("wellposed run cache")) {
		t.Errorf("the link's target has mode %v, or was not migrated", mode)
	}
}

// Until the rename, all that a killed migration can leave is a prefix of the temporary file.
func TestMigrationResumesFromEveryPartialWrite(t *testing.T) {
	original, migrated := readFile("testdata/format-1.db"), readFile("testdata/format-2.db")
	c := newStoredCase(t, original)
	for size := 0; size <= len(migrated); size += 8 {
		writeFile(t, c.dir, "runs.db", string(original))
		writeFile(t, c.dir, "runs.db.rewriting", string(migrated[:size]))
		if c.checkSquares(t, 3) != 0 || !bytes.Equal(readFile(c.path), migrated) {
			t.Fatalf("runs were lost after a partial write of %d bytes", size)
		}
	}
}

func TestMigrationSurvivesSIGKILL(t *testing.T) {
	const runCount = 5000
	original := buildFormat1(t, runCount)
	for range 5 {
		c := newStoredCase(t, original)
		writeFile(t, c.dir, "sim.sh", "echo 1") // the child's program, which shares the cache
		killStudy(t, c.dir, func() bool {
			_, err := os.Stat(c.path + ".rewriting")
			return err == nil || testutil.Must(os.Stat(c.path)).Size() != int64(len(original))
		}, 0)
		if newRunCount := c.checkSquares(t, runCount); newRunCount != 0 {
			t.Errorf("%d runs were lost", newRunCount)
		}
	}
}

func TestDamagedRecordIsRecomputedWithOneWarning(t *testing.T) {
	damaged := readFile("testdata/format-2.db")
	damaged[bytes.Index(damaged, encodeFloat(9))+6] ^= 1
	c := newStoredCase(t, damaged)
	if runCount := c.checkSquares(t, 3); runCount != 1 || len(c.warnings) != 1 || !strings.Contains(c.warnings[0], "damaged; 2 runs recovered") {
		t.Errorf("%d new runs and the warnings %q", runCount, c.warnings)
	}
	if runCount := c.checkSquares(t, 3); runCount != 0 || c.warnings != nil {
		t.Errorf("after the repair, %d new runs and the warnings %q", runCount, c.warnings)
	}
}

func TestTruncatedFormat1IsKeptAndRecomputed(t *testing.T) {
	truncated := buildFormat1(t, 200)[:9000]
	c := newStoredCase(t, truncated)
	if c.checkSquares(t, 3); len(c.warnings) != 1 || !bytes.Equal(readFile(c.path+".damaged"), truncated) {
		t.Errorf("the warnings are %q; expected one, and a copy of the original", c.warnings)
	}
}

func TestOtherFilesAreLeftUnchanged(t *testing.T) {
	laterFormat := append([]byte("wellposed run cache\n"), 3, 0, 0, 0)
	laterFormat = binary.LittleEndian.AppendUint64(laterFormat, crc64.Checksum(laterFormat, crc64.MakeTable(crc64.ECMA)))
	databasePath := filepath.Join(t.TempDir(), "other.db")
	db := testutil.Must(bbolt.Open(databasePath, 0o644, nil))
	testutil.Must(0, db.Update(func(tx *bbolt.Tx) error { _, err := tx.CreateBucket([]byte("accounts")); return err }))
	testutil.Must(0, db.Close())
	for _, test := range []struct {
		content  []byte
		expected string
	}{
		{slices.Concat(laterFormat, readFile("testdata/format-2.db")[len(laterFormat):]), "format 3, from a later release"},
		{readFile(databasePath), "not a run cache"},
		{[]byte("x,y\n1,2\n"), "not a run cache"},
		{slices.Concat(make([]byte, 512), readFile("testdata/format-2.db")), "not a run cache"}, // an archive that contains a cache
	} {
		c := newStoredCase(t, test.content)
		_, err := c.open()
		if testutil.AssertErrorContains(t, err, test.expected); !bytes.Equal(readFile(c.path), test.content) {
			t.Errorf("a file was changed despite the error %v", err)
		}
	}
}

func TestChangedProgramIsNeverAnsweredFromTheCache(t *testing.T) {
	options := newScriptOptions(t, "echo 1")
	options.Cache = external.NewCache(filepath.Join(options.Dir, "runs.db"))
	p := newProgram(t, options)
	for _, step := range []struct{ answer, runs int }{{1, 1}, {2, 2}, {1, 2}} {
		writeFile(t, options.Dir, "sim.sh", "echo "+strconv.Itoa(step.answer))
		if y, err := evaluateRange(t.Context(), p, 1); err != nil || y[0] != float64(step.answer) || p.Runs() != step.runs {
			t.Errorf("got %v, %v after %d runs; expected %v", y, err, p.Runs(), step)
		}
	}
}
