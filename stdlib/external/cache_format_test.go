package external

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

// forEachDamage visits every truncation of data and every flip of one bit, at offsets where isTested is true.
func forEachDamage(data []byte, isTested func(offset int) bool, visit func(damaged []byte, offset int, isTruncated bool)) {
	for offset := range data {
		if !isTested(offset) {
			continue
		}
		visit(data[:offset:offset], offset, true)
		for bit := range 8 {
			data[offset] ^= 1 << bit
			visit(data, offset, false)
			data[offset] ^= 1 << bit
		}
	}
}

// countWrongRecords returns the number of records in actual whose key is in expected with other outputs.
func countWrongRecords(actual, expected recordIndex) (count int) {
	for fingerprint, runs := range actual {
		for point, outputs := range runs {
			if original, isKnown := expected[fingerprint][point]; isKnown && original != outputs {
				count++
			}
		}
	}
	return count
}

func TestFormat2DetectsEveryTruncationAndBitFlip(t *testing.T) {
	data := testutil.Must(os.ReadFile("testdata/format-2.db"))
	original := testutil.Must(decodeCache(data)).records
	recordSize := (len(data) - headerSize) / original.countAll()
	forEachDamage(data, func(int) bool { return true }, func(damaged []byte, offset int, isTruncated bool) {
		expectedCount, isDetectable := original.countAll(), true
		if isTruncated {
			expectedCount = max(offset-headerSize, 0) / recordSize
			isDetectable = offset > 0 && offset != headerSize+expectedCount*recordSize
		} else if offset >= headerSize {
			expectedCount--
		}
		content, err := decodeCache(damaged)
		if err != nil || content.isDamaged != isDetectable || content.records.countAll() != expectedCount || countWrongRecords(content.records, original) > 0 {
			t.Fatalf("offset %d, truncated %v: got %d records, damaged %v, error %v; expected %d correct records",
				offset, isTruncated, content.records.countAll(), content.isDamaged, err, expectedCount)
		}
	})
}

// Format 1 has no checksum of a record's outputs, so only a flip within those can change a value.
func TestFormat1SurvivesEveryTruncationAndBitFlip(t *testing.T) {
	data := testutil.Must(os.ReadFile("testdata/format-1.db"))
	original, isOutput := testutil.Must(decodeCache(data)).records, map[int]bool{}
	for _, runs := range original {
		for point, outputs := range runs {
			for offset := range data {
				for i := 0; i < len(outputs) && bytes.HasPrefix(data[offset:], []byte(outputs+point)); i++ {
					isOutput[offset+i] = true
				}
			}
		}
	}
	const pageSize, usedSize = 4096, 400
	forEachDamage(data, func(offset int) bool { return offset%pageSize < usedSize }, func(damaged []byte, offset int, isTruncated bool) {
		content, err := decodeCache(damaged)
		if err != nil && !errors.Is(err, errNotACache) || countWrongRecords(content.records, original) > 0 && (isTruncated || !isOutput[offset]) {
			t.Fatalf("offset %d, truncated %v: got a wrong value or the error %v", offset, isTruncated, err)
		}
	})
}

// Where locks are local to a node, appends from two nodes can overwrite part of each other.
func TestOverlappingAppendsLoseOnlyTheirOwnRecords(t *testing.T) {
	newRecord := func(x float64, outputCount int) record {
		return record{digest{1}, encodeFloats([]float64{x}), encodeFloats(slices.Repeat([]float64{-x}, outputCount))}
	}
	first, long, short, last := newRecord(1, 1), newRecord(2, 5), newRecord(3, 1), newRecord(4, 1)
	overlap := long.encode()
	copy(overlap, short.encode())
	content := testutil.Must(decodeCache(slices.Concat(encodeHeader(), first.encode(), overlap, last.encode())))
	for _, r := range []record{first, short, last} {
		if content.records[r.fingerprint][r.point] != r.outputs || content.records.countAll() != 3 || !content.isDamaged {
			t.Errorf("the record at %v is missing or wrong in %+v", decodeFloats(r.point), content)
		}
	}
}
