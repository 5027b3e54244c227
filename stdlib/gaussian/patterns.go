package gaussian

import (
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
)

// pattern is a missingness pattern: the indices of the observed and missing variables, and of the rows that have it.
type pattern struct{ observed, missing, rows []int }

// groupByPattern groups the rows by missingness pattern, omitting those with no observed value.
func groupByPattern(data model.Block, names []string) (patterns []pattern, err error) {
	for j, column := range data {
		if len(column) != len(data[0]) {
			return nil, fmt.Errorf("%s has %s, but %s has %d", names[j], report.FormatCount(len(column), "row"), names[0], len(data[0]))
		}
	}
	key, patternIndices := make([]byte, len(data)), map[string]int{}
	for i := range data[0] {
		empty := true
		for j, column := range data {
			if math.IsInf(column[i], 0) {
				return nil, fmt.Errorf("%s is infinite at index %d", names[j], i)
			}
			if key[j] = 0; !math.IsNaN(column[i]) {
				key[j], empty = 1, false
			}
		}
		if empty {
			continue
		}
		index, known := patternIndices[string(key)]
		if !known {
			index, patternIndices[string(key)] = len(patterns), len(patterns)
			patterns = append(patterns, newPattern(key))
		}
		patterns[index].rows = append(patterns[index].rows, i)
	}
	return patterns, nil
}

func newPattern(key []byte) (p pattern) {
	for j, observed := range key {
		if observed == 1 {
			p.observed = append(p.observed, j)
		} else {
			p.missing = append(p.missing, j)
		}
	}
	return p
}
