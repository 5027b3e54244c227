package regress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// LinearOptions configures the functions that take the columns of a matrix A. The zero value is valid.
type LinearOptions struct {
	stream.Settings
	// Names and Output label the columns and the observations.
	Names  []string
	Output string
}

// resolve fills in the labels, and validates the columns.
func (o *LinearOptions) resolve(a model.Block) error {
	if len(a) == 0 {
		return errors.New("the matrix is empty; expected at least one column")
	}
	o.Names, o.Output = completeColumnNames(o.Names, len(a)), cmp.Or(o.Output, "y")
	return CheckPoints(a, o.Names)
}

// Linear is a least-squares solution of A coef = y.
type Linear struct {
	Estimate
	// Cond is the largest singular value of A over the smallest, after each row is divided by its sd.
	Cond      float64   `json:"cond"`
	Fitted    []float64 `json:"fitted"`
	Residuals []float64 `json:"residuals"`

	output string
	y      []float64
	// scaledCond is Cond for columns of unit norm, and noise is the sd of a new observation, or NaN.
	scaledCond, noise float64
}

// FitLinear minimizes |(y - A coef) / sd|. sd has one value or one for each row; if it is nil, one is estimated.
// It factors A = QR and never forms A'A, and applies iterative refinement with double-double residuals, so coef is
// accurate to rounding for the numbers as given. The cost is O(rows columns^2). Dependent columns are an error that names them.
func FitLinear(ctx context.Context, a model.Block, y, sd []float64, options LinearOptions) (*Linear, error) {
	if err := options.resolve(a); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkObservations(options.Output, y, a), checkSD(sd, len(y))); err != nil {
		return nil, err
	}
	if len(y) < len(a) {
		return nil, fmt.Errorf("%s cannot identify %s; ridge gives a solution", report.FormatCount(len(y), "row"), report.FormatCount(len(a), "coefficient"))
	}
	pool, system := options.NewPool(ctx), append(slices.Clip(a), y)
	if len(sd) > 1 {
		weighted := model.NewBlock(len(system), len(y))
		for j, column := range system {
			vec.Div(weighted[j], column, sd)
		}
		system = weighted
	}
	s, err := solveLinear(pool, system[:len(a)], system[len(a):], options.Names)
	if err != nil {
		return nil, err
	}
	l := &Linear{Cond: s.cond, scaledCond: s.scaledCond, output: options.Output, y: y, Fitted: make([]float64, len(y))}
	l.Names, l.Coef, l.Residuals = options.Names, s.coefs[0], computeAccurateResiduals(a, y, s.coefs[0])
	vec.Sub(l.Fitted, y, l.Residuals)
	var weighted []float64
	if sd != nil {
		weighted = make([]float64, len(y))
		vec.Div(weighted, l.Residuals, sd)
	}
	l.setResidualStatistics(l.Residuals, weighted, len(y)-len(a))
	factor := l.noiseScale()
	if l.noise = factor; len(sd) == 1 {
		factor, l.noise = sd[0], sd[0]
	} else if sd != nil {
		l.noise = math.NaN()
	}
	return l, l.setCovariance(pool, s.inverseR, factor)
}

type linearSolution struct {
	coefs            model.Block // for each right-hand side
	inverseR         *mat.Dense
	cond, scaledCond float64
	inverseNorm      float64
}

// solveLinear solves the least-squares problem for the columns of A and each right-hand side, by QR.
func solveLinear(pool parallel.Pool, a, rightSides model.Block, names []string) (s linearSolution, err error) {
	p := len(a)
	factor, err := linalg.ComputeR(pool, slices.Concat(a, rightSides))
	if err != nil {
		return s, err
	}
	r := factor.Slice(0, p, 0, p).(*mat.Dense)
	d, err := linalg.ComputeDependence(pool, model.BlockFromMatrix(r), linalg.RankTolerance)
	if err != nil {
		return s, err
	}
	switch dependent := table.Gather(names, d.FindDependentColumns(linalg.RankTolerance)); {
	case len(dependent) == 1:
		return s, fmt.Errorf("the matrix is singular: %s is all zeros, so the data cannot identify its coefficient", dependent[0])
	case len(dependent) > 1:
		return s, fmt.Errorf("the matrix is singular: %s are linearly dependent, so the data cannot separate their coefficients; "+
			"drop one, or use ridge", report.JoinWords(dependent, "and"))
	}
	if s.inverseR, err = linalg.InvertUpperTriangular(pool, r); err != nil {
		return s, err
	}
	inverseR := model.BlockFromMatrix(s.inverseR)
	s.coefs, s.scaledCond = model.NewBlock(len(rightSides), p), d.Cond()
	for k, coef := range s.coefs {
		if vec.Combine(coef, inverseR, mat.Col(nil, p+k, factor)); !vec.Finite(coef) || !inverseR.Finite() {
			return s, errors.New("the solution overflows float64; rescale A or y")
		}
		if err := refineSolution(pool, a, rightSides[k], inverseR, coef); err != nil {
			return s, err
		}
	}
	// The smallest singular value is more accurate as the reciprocal of the largest of the inverse.
	values, err := linalg.SingularValues(pool, r)
	if err != nil {
		return s, err
	}
	inverseValues, err := linalg.SingularValues(pool, s.inverseR)
	if err != nil {
		return s, err
	}
	s.cond, s.inverseNorm = values[0]*inverseValues[0], inverseValues[0]
	return s, nil
}

// refineSolution corrects coef by R^-1 R^-T A' r (Björck's corrected seminormal equations). Each iteration multiplies
// the error by about cond * 1e-16.
func refineSolution(pool parallel.Pool, a model.Block, y []float64, inverseR model.Block, coef []float64) error {
	gradient, rotated, correction := make([]float64, len(a)), make([]float64, len(a)), make([]float64, len(a))
	for range 4 {
		residuals := computeAccurateResiduals(a, y, coef)
		err := pool.ForEach(len(a), func(_, j int) error {
			var sum compensatedSum
			for i, x := range a[j] {
				sum.addProduct(x, residuals[i])
			}
			gradient[j] = sum.high + sum.low
			return nil
		})
		for j, column := range inverseR {
			rotated[j] = vec.Dot(column, gradient)
		}
		if vec.Combine(correction, inverseR, rotated); err != nil || !vec.Finite(correction) {
			return err
		}
		converged := true
		for j := range coef {
			coef[j], converged = coef[j]+correction[j], converged && math.Abs(correction[j]) <= 1e-11*math.Abs(coef[j])
		}
		if converged {
			break
		}
	}
	return nil
}

// compensatedSum is a dot product accumulated in twice the working precision: algorithm Dot2 (Ogita, Rump and Oishi, 2005).
type compensatedSum struct{ high, low float64 }

func (s *compensatedSum) addProduct(a, b float64) {
	product := float64(a * b)
	sum := s.high + product
	virtual := sum - s.high
	s.low += math.FMA(a, b, -product) + ((s.high - (sum - virtual)) + (product - virtual))
	s.high = sum
}

// computeAccurateResiduals returns y - A coef, rounded once.
func computeAccurateResiduals(a model.Block, y, coef []float64) []float64 {
	residuals := make([]float64, len(y))
	var sums [model.BlockSize]compensatedSum
	for lo := 0; lo < len(y); lo += len(sums) {
		chunk := sums[:min(len(sums), len(y)-lo)]
		for i := range chunk {
			chunk[i] = compensatedSum{high: y[lo+i]}
		}
		for j, column := range a {
			for i := range chunk {
				chunk[i].addProduct(-coef[j], column[lo+i])
			}
		}
		for i, sum := range chunk {
			residuals[lo+i] = sum.high + sum.low
		}
	}
	return residuals
}

// Variables names the columns of A.
func (l *Linear) Variables() []string { return l.Names }

// Predict takes new rows of A.
func (l *Linear) Predict(_ context.Context, at model.Block, _ stream.Settings) ([]*Prediction, error) {
	if err := CheckPoints(at, l.Names); err != nil {
		return nil, err
	}
	p := &Prediction{Mean: make([]float64, len(at[0])), SD: propagateSD(l.root, at), Output: l.output, Variables: l.Names, At: at}
	vec.Combine(p.Mean, at, l.Coef)
	p.ObservedSD, p.Freedom = addNoise(p.SD, l.noise), l.noiseDegreesOfFreedom()
	return []*Prediction{p}, nil
}

// Report gives the coefficients, their standard errors and the conditioning.
func (l *Linear) Report() *report.Report {
	r := report.New(report.Neutral, "least squares for %s, from %s", report.FormatCount(len(l.Coef), "coefficient"), report.FormatCount(len(l.y), "row"))
	l.addToReport(r)
	r.AddParagraphf("The condition number is %s, or %s with columns of unit norm.", report.FormatNumber(l.Cond), report.FormatNumber(l.scaledCond))
	if l.scaledCond > maxScaledCond {
		r.AddParagraphf("The columns are nearly dependent; collinearity(A) says which.")
	}
	return r
}

// Figures draws the fitted values against the observations, and the residuals.
func (l *Linear) Figures(context.Context) ([]report.Figure, error) {
	return []report.Figure{
		NewAgreementFigure("Least squares", l.output, l.y, l.Fitted),
		newResidualFigure(l.output, "fitted "+l.output, l.Fitted, l.Residuals),
	}, nil
}
