package information

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Err describes what cannot be identified, in the user's names, or returns nil.
func (id *Identifiability) Err() error {
	if failures := id.DescribeFailures(); failures != nil {
		return errors.New(strings.Join(failures, "; and "))
	}
	return nil
}

// DescribeFailures has a clause for each thing that cannot be identified: the mean, the covariance and the noise.
func (id *Identifiability) DescribeFailures() (failures []string) {
	names := id.problem.Labels()
	if !id.Mean {
		failure := "the mean is not identifiable: the data "
		if len(id.Estimable) > 0 {
			failure += "fix " + formatRows(id.Estimable, names, formatCombination, "combination") + " and "
		}
		failures = append(failures, failure+"say nothing of "+formatRows(id.NullSpace, names, formatDirection, "direction"))
	}
	if !id.Covariance {
		what := "variance"
		if id.problem.Family == dist.Full && len(id.UnidentifiedVariances) > 1 {
			what = "covariance"
		}
		failures = append(failures, fmt.Sprintf("the %s of %s is not identifiable in the %s family", what, report.JoinWords(table.Gather(names, id.UnidentifiedVariances), "and"), id.problem.Family))
	}
	if id.Confounded != nil {
		failures = append(failures, fmt.Sprintf("the noise of %s is not identifiable: it is confounded with the variance of the inputs",
			report.JoinWords(table.Gather(id.problem.Outputs, id.Confounded), "and")))
	}
	return failures
}

// maxTerms is the largest number of terms in a combination, and of combinations, that a message lists.
const maxTerms = 6

func findNonzero(weights []float64) (indices []int) {
	for j, x := range weights {
		if x != 0 {
			indices = append(indices, j)
		}
	}
	return indices
}

// formatCombination formats a weighted sum of inputs: "a + 2 b".
func formatCombination(weights []float64, names []string) string {
	var text strings.Builder
	for i, j := range findNonzero(weights) {
		switch {
		case weights[j] < 0 && i == 0:
			text.WriteString("-")
		case weights[j] < 0:
			text.WriteString(" - ")
		case i > 0:
			text.WriteString(" + ")
		}
		if size := report.FormatNumber(math.Abs(weights[j])); size != "1" {
			text.WriteString(size + " ")
		}
		text.WriteString(names[j])
	}
	return text.String()
}

// formatDirection formats a direction: "b" if it has one input, else "a move of (a, b) along (-2, 1)".
func formatDirection(steps []float64, names []string) string {
	var moved, sizes []string
	for _, j := range findNonzero(steps) {
		moved, sizes = append(moved, names[j]), append(sizes, report.FormatNumber(steps[j]))
	}
	if len(moved) == 1 {
		return moved[0]
	}
	return fmt.Sprintf("a move of (%s) along (%s)", strings.Join(moved, ", "), strings.Join(sizes, ", "))
}

// formatRows formats each row, or gives their count and the inputs involved if they exceed maxTerms.
func formatRows(rows [][]float64, names []string, format func([]float64, []string) string, noun string) string {
	var phrases []string
	if len(rows) <= maxTerms && !slices.ContainsFunc(rows, func(row []float64) bool { return len(findNonzero(row)) > maxTerms }) {
		for _, row := range rows {
			phrases = append(phrases, format(row, names))
		}
		return report.JoinWords(phrases, "and")
	}
	for j, name := range names {
		if slices.ContainsFunc(rows, func(row []float64) bool { return row[j] != 0 }) {
			phrases = append(phrases, name)
		}
	}
	if len(phrases) > maxTerms {
		return fmt.Sprintf("%s in %d inputs", report.FormatCount(len(rows), noun), len(phrases))
	}
	return report.FormatCount(len(rows), noun) + " in " + report.JoinWords(phrases, "and")
}
