package model

import (
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/report"
)

// BroadcastPerInput returns one value for each input in names. values is nil (every input gets fallback), has one
// element, or has one per input. parameter is the name of values in an error message.
func BroadcastPerInput(parameter string, values []float64, fallback float64, names []string) ([]float64, error) {
	switch {
	case values == nil:
		return slices.Repeat([]float64{fallback}, len(names)), nil
	case len(values) == 1:
		return slices.Repeat(values, len(names)), nil
	case len(values) != len(names):
		return nil, fmt.Errorf("%s has %s for %s (%s)", parameter, report.FormatCount(len(values), "value"), report.FormatCount(len(names), "parameter"), report.JoinWords(names, "and"))
	}
	return slices.Clone(values), nil
}
