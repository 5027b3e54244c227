package problem

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/report"
)

// NoiseKind is a family of noise models. Its value is the name of the builtin, if it has one.
type NoiseKind string

// The kinds of noise. ListCoefficients names the coefficients of each.
const (
	GaussianNoise     NoiseKind = "sd"
	ColumnNoise       NoiseKind = "column" // the sd is a factor times OutputNoise.Column
	ProportionalNoise NoiseKind = "proportional"
	CombinedNoise     NoiseKind = "combined_noise"
	LognormalNoise    NoiseKind = "lognormal_noise"
	StudentNoise      NoiseKind = "student_noise"
	CorrelatedNoise   NoiseKind = "correlated_noise" // along OutputNoise.Column
)

// ListCoefficients returns the names of the kind's coefficients, in the order of OutputNoise.Coefficients.
func (kind NoiseKind) ListCoefficients() []string {
	switch kind {
	case GaussianNoise, LognormalNoise:
		return []string{"sd"}
	case ColumnNoise:
		return []string{"factor"}
	case ProportionalNoise:
		return []string{"share"}
	case CombinedNoise:
		return []string{"additive", "proportional", "power"}
	case StudentNoise:
		return []string{"dof", "scale"}
	case CorrelatedNoise:
		return []string{"sd", "length"}
	}
	return nil
}

// isScaleCoefficient reports whether the noise is proportional to the named coefficient.
func isScaleCoefficient(name string) bool {
	return name != "power" && name != "dof" && name != "length"
}

// OutputNoise is the noise of one output, as it is written.
type OutputNoise struct {
	Kind         NoiseKind
	Coefficients []observation.Coefficient
	Column       string
	// Positions has the position of each coefficient in the call that wrote it. nil means their own order.
	Positions []int
}

// NewGaussianNoise returns Gaussian noise whose sd does not depend on the prediction.
func NewGaussianNoise(sd observation.Coefficient) OutputNoise {
	return OutputNoise{Kind: GaussianNoise, Coefficients: []observation.Coefficient{sd}}
}

// NewColumnNoise returns Gaussian noise whose sd is in a column of the data.
func NewColumnNoise(column string) OutputNoise {
	return OutputNoise{Kind: ColumnNoise, Coefficients: []observation.Coefficient{observation.Known(1)}, Column: column}
}

func (n OutputNoise) String() string {
	names := n.Kind.ListCoefficients()
	if len(names) == 0 || len(names) != len(n.Coefficients) {
		return string(n.Kind)
	}
	var arguments []string
	for c, coefficient := range n.Coefficients {
		if len(names) == 1 {
			arguments = append(arguments, coefficient.String())
		} else if names[c] != "power" || coefficient.String() != "1" {
			arguments = append(arguments, names[c]+"="+coefficient.String())
		}
	}
	switch {
	case n.Kind == GaussianNoise && n.Coefficients[0].IsEstimated:
		return arguments[0]
	case n.Kind == GaussianNoise:
		return "sd " + arguments[0]
	case n.Kind == ColumnNoise && n.Coefficients[0].Value == 1:
		return "sd from " + n.Column
	case n.Kind == ColumnNoise:
		return "sd " + arguments[0] + " times " + n.Column
	case n.Kind == CorrelatedNoise:
		arguments = append(arguments, fmt.Sprintf("along=%q", n.Column))
	}
	return string(n.Kind) + "(" + strings.Join(arguments, ", ") + ")"
}

// IsZero reports whether the output is observed without noise.
func (n OutputNoise) IsZero() bool { return n.Kind == GaussianNoise && n.Coefficients[0].IsZero() }

// CountComponents counts the sources of variability in the noise. Removing one puts a parameter at the boundary of its
// range: a term of combined noise or a correlation length at 0, or the degrees of freedom at infinity.
func (n OutputNoise) CountComponents() int {
	isCombined := n.Kind == CombinedNoise && !n.Coefficients[0].IsZero() && !n.Coefficients[1].IsZero()
	switch {
	case n.IsZero():
		return 0
	case isCombined || n.Kind == StudentNoise || n.Kind == CorrelatedNoise:
		return 2
	}
	return 1
}

// listColumns returns the columns of the data that the noise reads.
func (n OutputNoise) listColumns() (columns []string) {
	if n.Kind == ColumnNoise || n.Kind == CorrelatedNoise {
		columns = append(columns, n.Column)
	}
	for _, coefficient := range n.Coefficients {
		if coefficient.By != "" {
			columns = append(columns, coefficient.By)
		}
	}
	return columns
}

// Validate checks the coefficients against their ranges.
func (n OutputNoise) Validate() error {
	names := n.Kind.ListCoefficients()
	if len(names) == 0 || len(names) != len(n.Coefficients) {
		return fmt.Errorf("noise of the kind %q has %s; expected %d", n.Kind, report.FormatCount(len(n.Coefficients), "coefficient"), len(names))
	}
	for c, coefficient := range n.Coefficients {
		if err := n.Kind.ValidateCoefficient(names[c], coefficient); err != nil {
			return err
		}
	}
	switch {
	case n.Kind == CombinedNoise && n.Coefficients[0].IsZero() && n.Coefficients[1].IsZero():
		return errors.New("additive and proportional are both 0; expected at least one above 0, or write noise=0")
	case n.Kind == CombinedNoise && n.Coefficients[1].IsZero() && n.Coefficients[2].IsEstimated:
		return errors.New("power is unknown, but has no effect while proportional is 0")
	case n.Kind == ColumnNoise && n.Coefficients[0].IsEstimated:
		return errors.New("the factor of a noise column is estimated; expected a known one")
	}
	return nil
}

// ValidateCoefficient checks the named coefficient of the kind against its range.
func (kind NoiseKind) ValidateCoefficient(name string, c observation.Coefficient) error {
	allowsZero := !c.IsEstimated && (kind == GaussianNoise || kind == CombinedNoise)
	if kind == GaussianNoise {
		name = "noise"
	}
	switch x := c.Value; {
	case x == 0 && allowsZero:
	case !(x > 0 && num.IsFinite(1/x) && num.IsFinite(x)) && allowsZero:
		return fmt.Errorf("%s is %v; it must be positive and finite, or 0", name, c)
	case !(x > 0 && num.IsFinite(1/x) && num.IsFinite(x)):
		return fmt.Errorf("%s is %v; it must be positive and finite", name, c)
	case c.IsEstimated && (c.Lo < 0 || x < c.Lo || c.Hi != 0 && x > c.Hi):
		return fmt.Errorf("%s is %v; expected a start between lo and hi, and a lo of at least 0", name, c)
	case name == "dof" && c.IsEstimated && c.Hi == 0 && x > observation.MaxEstimatedDOF:
		return fmt.Errorf("dof is %v; expected a start below %d, where the noise is already Gaussian", c, observation.MaxEstimatedDOF)
	case name == "length" && c.By != "":
		return fmt.Errorf("length is %v; by= applies to the sd of correlated noise only", c)
	}
	return nil
}

// buildModel returns the observation model, without censoring. column holds the values of n.Column.
func (n OutputNoise) buildModel(column []float64) observation.Model {
	switch c := n.Coefficients; n.Kind {
	case ColumnNoise:
		sd := make([]float64, len(column))
		vec.Affine(sd, column, c[0].Value, 0)
		return observation.NewPerRow(sd)
	case ProportionalNoise:
		return observation.NewCombined(observation.Known(0), c[0], observation.Known(1))
	case CombinedNoise:
		if c[1].IsZero() {
			return observation.NewGaussian(c[0])
		}
		return observation.NewCombined(c[0], c[1], c[2])
	case LognormalNoise:
		return observation.NewLognormal(c[0])
	case StudentNoise:
		return observation.NewStudent(c[0], c[1])
	default:
		return observation.NewGaussian(c[0])
	}
}

// scale returns the noise multiplied by factor. For lognormal noise that applies to the logarithm.
func (n OutputNoise) scale(factor float64) OutputNoise {
	n.Coefficients = slices.Clone(n.Coefficients)
	for c, name := range n.Kind.ListCoefficients() {
		if coefficient := &n.Coefficients[c]; isScaleCoefficient(name) {
			values := coefficient.Values()
			vec.Affine(values, values, factor, 0)
			coefficient.Lo, coefficient.Hi = factor*coefficient.Lo, factor*coefficient.Hi
			setValues(coefficient, values)
		}
	}
	return n
}

// setValues gives a coefficient the value of each of its levels, or its one value.
func setValues(c *observation.Coefficient, values []float64) {
	// An estimate that has underflowed is still a valid start.
	const minValue = 1e-150
	if c.Value = vec.Sum(values) / float64(len(values)); c.IsEstimated {
		c.Value = math.Max(c.Value, minValue)
	}
	if len(c.Levels) > 0 {
		c.LevelValues = make(map[string]float64, len(values))
	}
	for level, label := range c.Levels {
		c.LevelValues[label] = values[level]
	}
}
