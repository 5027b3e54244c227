package regress

import (
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// CheckPoints returns an error unless at has a finite column for each variable, all of one length.
func CheckPoints(at model.Block, variables []string) error {
	if len(at) != len(variables) {
		return fmt.Errorf("a point has %s; expected %d (%s)", report.FormatCount(len(at), "variable"), len(variables), report.JoinWords(variables, "and"))
	}
	for j, column := range at {
		if len(column) == 0 || len(column) != len(at[0]) {
			return fmt.Errorf("%s has %s; expected one for each point, and at least one (%s has %d)", variables[j], report.FormatCount(len(column), "value"), variables[0], len(at[0]))
		}
		if err := checkFinite(variables[j], column); err != nil {
			return err
		}
	}
	return nil
}

func checkFinite(name string, values []float64) error {
	if i := slices.IndexFunc(values, func(x float64) bool { return !num.IsFinite(x) }); i >= 0 {
		return fmt.Errorf("%s is %s at index %d; expected a finite number", name, report.FormatNumber(values[i]), i)
	}
	return nil
}

func checkObservations(name string, y []float64, a model.Block) error {
	if len(y) != len(a[0]) {
		return fmt.Errorf("%s has %s; expected %d, one for each row of A", name, report.FormatCount(len(y), "value"), len(a[0]))
	}
	return checkFinite(name, y)
}

func checkSDCount(sd []float64, rowCount int) error {
	if len(sd) != 1 && len(sd) != rowCount {
		return fmt.Errorf("sd has %s; expected 1, or %d for the rows", report.FormatCount(len(sd), "value"), rowCount)
	}
	return nil
}

// checkSD validates the standard deviations of rowCount observations. nil stands for an sd that is to be estimated.
func checkSD(sd []float64, rowCount int) error {
	if sd == nil {
		return nil
	}
	if err := checkSDCount(sd, rowCount); err != nil {
		return err
	}
	for _, s := range sd {
		if !(s > 0 && num.IsFinite(s) && num.IsFinite(1/s)) {
			return fmt.Errorf("sd is %s; expected a positive finite number", report.FormatNumber(s))
		}
	}
	return nil
}

// CheckLambda returns an error if lambda is negative or not finite. nil stands for one that is to be estimated.
func CheckLambda(lambda *float64) error {
	if lambda != nil && !(*lambda >= 0 && num.IsFinite(*lambda)) {
		return fmt.Errorf("lambda is %s; expected a non-negative finite number", report.FormatNumber(*lambda))
	}
	return nil
}

func computeRange(values []float64) float64 { return slices.Max(values) - slices.Min(values) }
