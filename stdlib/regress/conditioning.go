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
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Perturbation is the effect of an error db on the solution of A x = b. Norms are Euclidean.
type Perturbation struct {
	X  []float64 `json:"x"`
	DX []float64 `json:"dx"`
	// Bound is cond |x| |db| / |b|, and Worst the largest |dx| that an error with the norm of db can cause.
	Bound float64 `json:"bound"`
	Worst float64 `json:"worst"`
	Cond  float64 `json:"cond"`
	// Amplification is |dx| / |db|.
	Amplification float64 `json:"amplification"`
}

// ComputePerturbation solves a square system for b and for db.
func ComputePerturbation(ctx context.Context, a model.Block, b, db []float64, options LinearOptions) (*Perturbation, error) {
	if err := options.resolve(a); err != nil {
		return nil, err
	}
	if len(a) != len(a[0]) {
		return nil, fmt.Errorf("the matrix is %d x %d; expected a square matrix", len(a[0]), len(a))
	}
	if err := cmp.Or(checkObservations("b", b, a), checkObservations("db", db, a)); err != nil {
		return nil, err
	}
	if linalg.Norm(b) == 0 {
		return nil, errors.New("b is 0; expected a nonzero vector, since the bound is relative to |b|")
	}
	s, err := solveLinear(options.NewPool(ctx), a, model.Block{b, db}, options.Names)
	if err != nil {
		return nil, err
	}
	x, dx := s.coefs[0], s.coefs[1]
	return &Perturbation{
		X: x, DX: dx, Cond: s.cond,
		Bound:         s.cond * linalg.Norm(x) * (linalg.Norm(db) / linalg.Norm(b)),
		Worst:         s.inverseNorm * linalg.Norm(db),
		Amplification: linalg.Norm(dx) / linalg.Norm(db),
	}, nil
}

// Report gives the change in the solution and its bounds.
func (p *Perturbation) Report() *report.Report {
	r := report.New(report.Neutral, "the solution moves by %s, which is %s times the change in b", report.FormatNumber(linalg.Norm(p.DX)), report.FormatNumber(p.Amplification))
	addColumnTable(r, []namedColumn{{"x", p.X}, {"dx", p.DX}})
	r.AddParagraphf("The worst change of that size moves it by %s. The condition number, %s, bounds that by %s.", report.FormatNumber(p.Worst), report.FormatNumber(p.Cond), report.FormatNumber(p.Bound))
	return r
}

// The customary thresholds for the scaled condition number (Belsley, Kuh and Welsch) and the variance inflation factor.
const (
	maxScaledCond = 30
	maxVIF        = 10
)

// Collinearity says how nearly dependent the columns of a matrix are.
type Collinearity struct {
	// VIF is the diagonal of the inverse correlation matrix: the factor by which the other columns, with an intercept,
	// multiply the variance of each coefficient. It is NaN for a constant column, and infinite for a dependent one.
	VIF []float64 `json:"vif"`
	// Cond is the condition number of the columns scaled to unit norm, and not centered.
	Cond  float64 `json:"cond"`
	Names []string
}

// ComputeCollinearity measures collinearity from triangular factors, without forming the correlations.
func ComputeCollinearity(ctx context.Context, a model.Block, options LinearOptions) (*Collinearity, error) {
	if err := options.resolve(a); err != nil {
		return nil, err
	}
	pool := options.NewPool(ctx)
	if len(a[0]) < len(a) {
		return nil, fmt.Errorf("the matrix has %s and %s, which are therefore dependent; expected at least as many rows as columns", report.FormatCount(len(a[0]), "row"), report.FormatCount(len(a), "column"))
	}
	uncentered, err := computeColumnDependence(pool, a, linalg.RankTolerance)
	if err != nil {
		return nil, err
	}
	c := &Collinearity{slices.Repeat([]float64{math.NaN()}, len(a)), uncentered.Cond(), options.Names}
	var varying []int
	for j, column := range a {
		if computeRange(column) > 4*num.Epsilon*vec.MaxAbs(column) {
			varying = append(varying, j)
		}
	}
	if varying == nil {
		return c, nil
	}
	deviations, _ := centerColumns(table.Gather(a, varying))
	d, err := computeColumnDependence(pool, deviations, 1)
	if err != nil {
		return nil, err
	}
	for i, j := range varying {
		c.VIF[j] = 0
		for k, value := range d.Values {
			if term := d.RightVectors.At(i, k) / value; value > linalg.RankTolerance*d.Values[0] {
				c.VIF[j] += term * term
			}
		}
	}
	for _, i := range d.FindDependentColumns(linalg.RankTolerance) {
		c.VIF[varying[i]] = math.Inf(1)
	}
	return c, nil
}

// computeColumnDependence is linalg.ComputeDependence on the QR factor of a, which may have many rows.
func computeColumnDependence(pool parallel.Pool, a model.Block, threshold float64) (linalg.Dependence, error) {
	r, err := linalg.ComputeR(pool, a)
	if err != nil {
		return linalg.Dependence{}, err
	}
	return linalg.ComputeDependence(pool, model.BlockFromMatrix(r), threshold)
}

// centerColumns returns new columns with their means subtracted.
func centerColumns(a model.Block) (deviations model.Block, means []float64) {
	deviations, means = model.NewBlock(len(a), len(a[0])), make([]float64, len(a))
	for j, column := range deviations {
		copy(column, a[j])
		means[j] = linalg.CenterInPlace(column)
	}
	return deviations, means
}

// Report gives the variance inflation factors and the condition number.
func (c *Collinearity) Report() *report.Report {
	r := report.New(report.Good, "the columns are well separated")
	switch {
	case math.IsInf(c.Cond, 1):
		r = report.New(report.Bad, "the columns are dependent")
	case c.Cond > maxScaledCond || slices.ContainsFunc(c.VIF, func(vif float64) bool { return vif > maxVIF }):
		r = report.New(report.Warning, "the columns are nearly dependent")
	}
	t := r.AddTable("column", "variance inflation")
	for j, name := range c.Names {
		if math.IsNaN(c.VIF[j]) {
			t.AddRow(name, "constant")
		} else {
			t.AddRow(name, report.FormatNumber(c.VIF[j]))
		}
	}
	r.AddParagraphf("The scaled condition number is %s. The usual thresholds are %d for it, and %d for a variance inflation factor.", report.FormatNumber(c.Cond), maxScaledCond, maxVIF)
	return r
}

// Figures draws the variance inflation factor of each column that has a finite one.
func (c *Collinearity) Figures(context.Context) ([]report.Figure, error) {
	bars := report.Series{Style: report.Bars}
	for j, vif := range c.VIF {
		if num.IsFinite(vif) {
			bars.X, bars.Y = append(bars.X, float64(j)), append(bars.Y, vif)
		}
	}
	threshold := report.Series{Name: "usual threshold", Style: report.HorizontalLine, Tone: report.Warning, Y: []float64{maxVIF}}
	return []report.Figure{{Title: "Collinearity", YLabel: "variance inflation", Categories: c.Names, Series: []report.Series{bars, threshold}}}, nil
}

// EvaluateLegendre returns the polynomials sqrt(2j+1) P_j(2x-1) for j from 0 to degree, which are orthonormal on [0, 1].
// The matrix has a row for each x.
func EvaluateLegendre(x []float64, degree int) (*mat.Dense, error) {
	if len(x) == 0 || degree < 0 {
		return nil, fmt.Errorf("x has %s and degree is %d; expected at least one value and a non-negative degree", report.FormatCount(len(x), "value"), degree)
	}
	if err := num.CheckSize(len(x), degree+1); err != nil {
		return nil, err
	}
	basis := mat.NewDense(len(x), degree+1, nil)
	for i := range x {
		t, previous, p, row := 2*x[i]-1, 0.0, 1.0, basis.RawRowView(i)
		for k := range row {
			j := float64(k)
			row[k] = math.Sqrt(2*j+1) * p
			previous, p = p, ((2*j+1)*t*p-j*previous)/(j+1)
		}
	}
	return basis, nil
}
