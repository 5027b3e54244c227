package gp

import (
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
)

// Data is the observations Y = Trend beta + process + noise at the points X, with a flat prior on beta.
type Data struct {
	X model.Block
	Y []float64
	// Trend has a column for each element of beta, and may be nil.
	Trend model.Block
	// Auxiliary, if set, holds further observations of beta alone, such as a normal prior. They are independent, with the
	// variance of the process. It has the columns of Trend and then that of Y. A process that is conditioned on them
	// gives its likelihood only.
	Auxiliary model.Block
}

// Process is a Gaussian process of unit amplitude, conditioned on Data (universal kriging). Below, L L' is the
// covariance, F is the trend matrix, and P is the precision matrix with F projected out.
type Process struct {
	*Covariance
	Beta []float64
	// Weights is P y, the coefficients of the kernel in the conditional mean.
	Weights []float64
	// QuadraticForm is y' P y.
	QuadraticForm float64
	// DegreesOfFreedom is the number of observations in Y minus the rank of F.
	DegreesOfFreedom int

	logDet float64 // ln det L L' + ln det F' (L L')^-1 F
	// basis holds the orthonormal columns Q of L^-1 F = Q R, and inverseR the columns of R^-1.
	// A column of F that depends on earlier ones has none.
	basis, inverseR model.Block
	features        *fourierSum // nil unless the process is a result of SampleError
}

// trendRankTolerance is the fraction of its norm below which a whitened trend column counts as linearly dependent.
const trendRankTolerance = 1e-9

// Condition factors the covariance of data, as FactorCovariance does, and solves for beta by generalized least squares.
// It costs n^3/3 operations for n observations.
func Condition(pool parallel.Pool, kernel Matern, nugget []float64, data Data) (*Process, error) {
	covariance, err := kernel.FactorCovariance(pool, data.X, nugget)
	if err != nil {
		return nil, err
	}
	solved, err := linalg.SolveLower(pool, covariance.Factor, model.BlockToMatrix(append(slices.Clip(data.Trend), data.Y)))
	if err != nil {
		return nil, err
	}
	whitened, trendCount := model.BlockFromMatrix(solved), len(data.Trend)
	for j, column := range data.Auxiliary {
		whitened[j] = slices.Concat(whitened[j], column)
	}
	p := &Process{Covariance: covariance, Beta: make([]float64, trendCount), logDet: linalg.LogDet(covariance.Factor)}
	qr, coefficients := linalg.GramSchmidt{Reorthogonalize: true}, make([]float64, trendCount)
	for j, column := range whitened[:trendCount] {
		if diagonal := qr.AppendInPlace(column, coefficients, trendRankTolerance); diagonal > 0 {
			inverseColumn := make([]float64, trendCount)
			vec.Combine(inverseColumn, p.inverseR, coefficients)
			vec.Affine(inverseColumn, inverseColumn, -1/diagonal, 0)
			inverseColumn[j] = 1 / diagonal
			p.inverseR, p.logDet = append(p.inverseR, inverseColumn), p.logDet+2*math.Log(diagonal)
		}
	}
	residuals, n := whitened[trendCount], len(data.Y)
	qr.ProjectOutInPlace(residuals, coefficients)
	vec.Combine(p.Beta, p.inverseR, coefficients)
	p.basis, p.QuadraticForm, p.DegreesOfFreedom = qr.Q, vec.Dot(residuals, residuals), n-len(qr.Q)
	if p.DegreesOfFreedom < 1 {
		return nil, fmt.Errorf("the trend alone interpolates the %s; expected more than %d", report.FormatCount(n, "point"), len(qr.Q))
	}
	if solved, err = linalg.SolveLowerT(pool, p.Factor, mat.NewDense(n, 1, residuals[:n])); err != nil {
		return nil, err
	}
	p.Weights = model.BlockFromMatrix(solved)[0]
	return p, nil
}

// ComputeDeviance returns -2 ln of the restricted likelihood for a process of the given amplitude (standard deviation),
// without the term DegreesOfFreedom ln 2 pi.
func (p *Process) ComputeDeviance(amplitude float64) float64 {
	return p.logDet + 2*float64(p.DegreesOfFreedom)*math.Log(amplitude) + p.QuadraticForm/amplitude/amplitude
}

// EstimateAmplitude returns the amplitude that minimizes ComputeDeviance.
func (p *Process) EstimateAmplitude() float64 {
	return math.Sqrt(p.QuadraticForm / float64(p.DegreesOfFreedom))
}

// ComputeMaxLogLikelihood returns the restricted log likelihood, at the estimated amplitude, of the observations
// multiplied by yScale.
func (p *Process) ComputeMaxLogLikelihood(yScale float64) float64 {
	return -p.logDet/2 - float64(p.DegreesOfFreedom)*(math.Log(yScale*p.EstimateAmplitude())+num.LogSqrtTwoPi+0.5)
}

// computePrecisionRoot returns G with P = G' G.
func (p *Process) computePrecisionRoot(pool parallel.Pool) (*mat.Dense, error) {
	n := len(p.Weights)
	root, err := linalg.SolveLowerInPlace(pool, p.Factor, linalg.Identity(n))
	if err != nil {
		return nil, err
	}
	projection := vec.Make(n)
	for _, q := range p.basis {
		clear(projection)
		for i, weight := range q {
			vec.Axpy(projection, weight, root.RawRowView(i))
		}
		for i, weight := range q {
			vec.Axpy(root.RawRowView(i), -weight, projection)
		}
	}
	return root, nil
}

// ComputePrecisionDiagonal returns the diagonal of P: the inverse variances of the leave-one-out errors.
func (p *Process) ComputePrecisionDiagonal(pool parallel.Pool) ([]float64, error) {
	root, err := p.computePrecisionRoot(pool)
	if err != nil {
		return nil, err
	}
	diagonal := make([]float64, len(p.Weights))
	for i := range diagonal {
		vec.MulAdd(diagonal, root.RawRowView(i), root.RawRowView(i), diagonal)
	}
	return diagonal, nil
}
