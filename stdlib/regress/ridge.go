package regress

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Damped is the result of ridge regression: the coef that minimizes |y - A coef|^2 + Lambda |coef|^2.
type Damped struct {
	Coef   []float64 `json:"coef"`
	Lambda float64   `json:"lambda"`
	// GCV is n RSS / (n - Parameters)^2, where Parameters is the trace of the hat matrix.
	GCV        float64   `json:"gcv"`
	Parameters float64   `json:"parameters"`
	RSS        float64   `json:"rss"`
	Fitted     []float64 `json:"fitted"`
	Residuals  []float64 `json:"residuals"`

	options      LinearOptions
	svd          ridgeSVD
	lambdaOrigin string // how Lambda was chosen, for the report
}

// FitRidge applies Tikhonov regularization by the SVD of A, whose columns are neither centered nor scaled, and are all penalized.
// A nil lambda is chosen by generalized cross-validation (Golub, Heath and Wahba, 1979). A lambda of 0 gives the
// minimum-norm least-squares solution. The cost is O(rows columns min(rows, columns)).
func FitRidge(ctx context.Context, a model.Block, y []float64, lambda *float64, options LinearOptions) (*Damped, error) {
	if err := options.resolve(a); err != nil {
		return nil, err
	}
	if err := checkObservations(options.Output, y, a); err != nil {
		return nil, err
	}
	if err := CheckLambda(lambda); err != nil {
		return nil, err
	}
	f, err := newRidgeSVD(options.NewPool(ctx), a, y)
	if err != nil {
		return nil, err
	}
	d := &Damped{options: options, svd: f, lambdaOrigin: "as given", Coef: make([]float64, len(a)), Fitted: make([]float64, len(y))}
	if lambda != nil {
		d.Lambda = *lambda
	} else {
		d.Lambda, d.lambdaOrigin = f.selectLambda()
	}
	weights := make([]float64, len(f.values))
	for k, value := range f.values {
		weights[k] = f.projections[k] / (value + d.Lambda/value)
	}
	vec.Combine(d.Coef, f.rightVectors, weights)
	d.Residuals = computeAccurateResiduals(a, y, d.Coef)
	vec.Sub(d.Fitted, y, d.Residuals)
	score := f.computeGCV(d.Lambda)
	d.GCV, d.RSS, d.Parameters = score.gcv, score.rss, f.rowCount-score.degreesOfFreedom
	return d, nil
}

// ridgeSVD is the regression in the singular vectors of A, without those whose value is rounding error.
type ridgeSVD struct {
	values, projections []float64 // the singular values, and y in the left singular vectors
	rightVectors        model.Block
	rowCount            float64
	minRSS              float64 // the sum of squares of y outside the column space of A
}

func newRidgeSVD(pool parallel.Pool, a model.Block, y []float64) (f ridgeSVD, err error) {
	compressed, err := compressRows(pool, append(slices.Clip(a), y))
	if err != nil {
		return f, err
	}
	rows, _ := compressed.Dims()
	left, values, right, err := linalg.SVD(pool, compressed.Slice(0, rows, 0, len(a)))
	if err != nil {
		return f, err
	}
	if !(values[0] > 1e-130 && values[0] < 1e130) {
		return f, fmt.Errorf("the largest singular value of A is %s; expected one from 1e-130 to 1e130, so that its square is representable", report.FormatNumber(values[0]))
	}
	columnNorms, contributions := make([]float64, len(a)), make([]float64, len(a))
	for j, column := range a {
		columnNorms[j] = linalg.Norm(column)
	}
	f.rowCount = float64(len(y))
	residuals, rightVectors := mat.Col(nil, len(a), compressed), model.BlockFromMatrix(right)
	for k, u := range model.BlockFromMatrix(left) {
		// A singular value is rounding error if it is tiny relative to the columns that it combines, whatever the units of the others.
		if vec.Mul(contributions, rightVectors[k], columnNorms); values[k] <= max(linalg.RankTolerance/10*linalg.Norm(contributions), 1e-145) {
			continue
		}
		projection := vec.Dot(u, residuals)
		vec.Axpy(residuals, -projection, u)
		f.values, f.projections, f.rightVectors = append(f.values, values[k]), append(f.projections, projection), append(f.rightVectors, rightVectors[k])
	}
	if len(f.values) < len(y) {
		f.minRSS = vec.Dot(residuals, residuals)
	}
	return f, nil
}

// gcvScore is the fit at one lambda. derivative is half the derivative of ln gcv with respect to ln lambda.
type gcvScore struct{ rss, degreesOfFreedom, gcv, derivative float64 }

func (f ridgeSVD) computeGCV(lambda float64) gcvScore {
	v := gcvScore{rss: f.minRSS, degreesOfFreedom: f.rowCount - float64(len(f.values))}
	var rssDerivative, degreesOfFreedomDerivative float64
	for k, value := range f.values {
		shrinkage, filterFactor := lambda/(value*value+lambda), value*value/(value*value+lambda)
		square := shrinkage * f.projections[k] * shrinkage * f.projections[k]
		v.rss, v.degreesOfFreedom = v.rss+square, v.degreesOfFreedom+shrinkage
		rssDerivative, degreesOfFreedomDerivative = rssDerivative+square*filterFactor, degreesOfFreedomDerivative+shrinkage*filterFactor
	}
	v.gcv, v.derivative = f.rowCount*v.rss/v.degreesOfFreedom/v.degreesOfFreedom, rssDerivative/v.rss-degreesOfFreedomDerivative/v.degreesOfFreedom
	return v
}

// computeGCVCurve returns the score on a logarithmic grid of lambda that extends by the factor margin past the squared singular values.
func (f ridgeSVD) computeGCVCurve(margin float64) (lambdas, scores []float64) {
	smallest, largest := f.values[len(f.values)-1], f.values[0]
	lambdas = floats.LogSpan(make([]float64, 600), smallest*smallest/margin, largest*largest*margin)
	for _, lambda := range lambdas {
		scores = append(scores, f.computeGCV(lambda).gcv)
	}
	return lambdas, scores
}

// selectLambda minimizes the GCV score on the grid, and then finds the adjacent root of its derivative.
func (f ridgeSVD) selectLambda() (lambda float64, reason string) {
	lambdas, scores := f.computeGCVCurve(1e10)
	best := floats.MinIdx(scores)
	switch {
	case scores[0] <= scores[best]*(1+1e-14):
		return lambdas[0], "the smallest tried, since cross-validation finds no benefit in a penalty"
	case best == len(scores)-1:
		return lambdas[best], "the largest tried, since cross-validation finds nothing in A that predicts the observations"
	}
	derivative := func(log float64) float64 { return f.computeGCV(math.Exp(log)).derivative }
	if lo, hi := math.Log(lambdas[max(best-1, 0)]), math.Log(lambdas[best+1]); derivative(lo) < 0 && derivative(hi) > 0 {
		lambdas[best] = math.Exp(optimize.FindRoot(derivative, lo, hi, 1e-12))
	}
	return lambdas[best], "chosen by generalized cross-validation"
}

// Variables names the columns of A.
func (d *Damped) Variables() []string { return d.options.Names }

// Predict takes new rows of A. It interprets the penalty as a normal prior, so that the sd allows for the shrinkage bias:
// the covariance of coef is sigma^2 (A'A + lambda I)^-1.
func (d *Damped) Predict(_ context.Context, at model.Block, _ stream.Settings) ([]*Prediction, error) {
	if err := CheckPoints(at, d.Variables()); err != nil {
		return nil, err
	}
	n := len(at[0])
	p := &Prediction{Mean: make([]float64, n), SD: make([]float64, n), Output: d.options.Output, Variables: d.Variables(), At: at}
	vec.Combine(p.Mean, at, d.Coef)
	sigma := math.Sqrt(d.RSS / (d.svd.rowCount - d.Parameters))
	var point []float64
	for i := range n {
		point = at.Point(point[:0], i)
		variance, norm := 0.0, linalg.Norm(point)
		for k, rightVector := range d.svd.rightVectors {
			projection, value := vec.Dot(rightVector, point), d.svd.values[k]
			variance += projection * projection / (value*value + d.Lambda)
			vec.Axpy(point, -projection, rightVector)
		}
		if nullSpaceNorm := linalg.Norm(point); nullSpaceNorm > 1e-12*norm {
			variance += nullSpaceNorm * nullSpaceNorm / d.Lambda
		}
		p.SD[i] = sigma * math.Sqrt(variance)
	}
	p.ObservedSD = addNoise(p.SD, sigma)
	return []*Prediction{p}, nil
}

// Report gives lambda and the coefficients.
func (d *Damped) Report() *report.Report {
	r := report.New(report.Neutral, "ridge regression with lambda = %s, %s", report.FormatNumber(d.Lambda), d.lambdaOrigin)
	if len(d.Coef) > 30 {
		r.AddParagraphf("coef: %s", report.FormatNumbers(d.Coef))
	} else {
		t := r.AddTable("parameter", "estimate")
		for j, name := range d.Variables() {
			t.AddRow(name, report.FormatDigits(d.Coef[j], 6))
		}
	}
	r.AddParagraphf("It uses %s effective parameters of %d, on %s. The GCV score is %s, and the sum of squares %s.",
		report.FormatNumber(d.Parameters), len(d.Coef), report.FormatCount(len(d.Fitted), "row"), report.FormatNumber(d.GCV), report.FormatNumber(d.RSS))
	return r
}

// Figures draws the GCV curve and the residuals.
func (d *Damped) Figures(context.Context) ([]report.Figure, error) {
	lambdas, scores := d.svd.computeGCVCurve(1e3)
	curve := report.Figure{Title: "Generalized cross-validation", XLabel: "lambda", YLabel: "GCV", LogX: true, LogY: slices.Min(scores) > 0}
	curve.Series = []report.Series{{Style: report.Line, X: lambdas, Y: scores}}
	if d.Lambda > 0 {
		curve.Series = append(curve.Series, report.Series{Name: "lambda used", Style: report.VerticalLine, X: []float64{d.Lambda}})
	}
	return []report.Figure{curve, newResidualFigure(d.options.Output, "fitted "+d.options.Output, d.Fitted, d.Residuals)}, nil
}

// compressRows returns a matrix with the same Gram matrix as columns, and no more rows than columns.
func compressRows(pool parallel.Pool, columns model.Block) (*mat.Dense, error) {
	if len(columns[0]) <= len(columns) {
		return model.BlockToMatrix(columns), nil
	}
	return linalg.ComputeR(pool, columns)
}
