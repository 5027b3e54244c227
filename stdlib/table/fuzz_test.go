package table

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// checkParseInvariants checks that data yields either an error or a table whose numbers round-trip through formatting.
func checkParseInvariants(t *testing.T, data []byte) {
	actual, err := Parse(t.Context(), data, ReadOptions{})
	if (actual == nil) == (err == nil) {
		t.Fatalf("%q gave %v and %v", data, actual, err)
	}
	for _, c := range actual.Columns() {
		if c.Name == "" || c.Len() != actual.Len() {
			t.Fatalf("%q gave %s", data, formatTable(actual))
		}
		for i, x := range c.Numbers {
			if parsed, err := parseNumber(c.formatCell(i), decimalPoint); c.formatCell(i) != "" && (err != nil || parsed != x) {
				t.Fatalf("%q: %v round-tripped to %v, %v", data, x, parsed, err)
			}
		}
	}
}

func listSeedFiles() []string {
	texts := slices.Clone(gaugeFileVariants)
	for _, c := range readCases {
		texts = append(texts, c.text)
	}
	return texts
}

func FuzzParse(f *testing.F) {
	for _, text := range listSeedFiles() {
		f.Add([]byte(text))
	}
	f.Fuzz(checkParseInvariants)
}

func TestSplicedFiles(t *testing.T) {
	random, texts := rand.New(rand.NewPCG(3, 4)), listSeedFiles()
	for range 3000 {
		data := []byte(texts[random.IntN(len(texts))])
		for range 1 + random.IntN(3) {
			other := texts[random.IntN(len(texts))]
			index, from := random.IntN(len(data)+1), random.IntN(len(other))
			data = slices.Concat(data[:index], []byte(other[from:min(len(other), from+random.IntN(6))]), data[min(len(data), index+random.IntN(4)):])
		}
		checkParseInvariants(t, data)
	}
}
