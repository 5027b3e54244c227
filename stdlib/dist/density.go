package dist

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// LogPDF returns the log density at x: the marginal log densities plus that of the Gaussian copula. It stores the
// gradient with respect to x in gradient, unless that is nil.
func (l *Law) LogPDF(x, gradient []float64) (sum float64) {
	for j, marginal := range l.marginals {
		if sum += marginal.LogPDF(x[j]); gradient != nil {
			gradient[j] = marginal.Score(x[j])
		}
	}
	if l.factor == nil || !num.IsFinite(sum) {
		return sum
	}
	n, raw := l.Dim(), l.factor.RawMatrix()
	z, solved := make([]float64, n), make([]float64, n)
	for j, marginal := range l.marginals {
		if _, isPoint := marginal.(Point); !isPoint {
			z[j] = computeNormalScore(marginal, x[j])
		}
	}
	if !vec.Finite(z) {
		return math.Inf(-1)
	}
	copy(solved, z)
	lower := blas64.Triangular{Uplo: blas.Lower, Diag: blas.NonUnit, N: n, Data: raw.Data, Stride: raw.Stride}
	vector := blas64.Vector{N: n, Data: solved, Inc: 1}
	blas64.Trsv(blas.NoTrans, lower, vector)
	sum += (vec.Dot(z, z) - vec.Dot(solved, solved) - linalg.LogDet(l.factor)) / 2
	if gradient != nil {
		blas64.Trsv(blas.Trans, lower, vector)
		for j, marginal := range l.marginals {
			if link := LinkOf(marginal); link.SD > 0 {
				gradient[j] += (z[j] - solved[j]) / (link.SD * link.Derivative(link.Mean+link.SD*z[j], x[j]))
			}
		}
	}
	return sum
}

// LogDensity returns LogPDF as a model with one output.
func (l *Law) LogDensity() model.Model {
	gaussian := l.IsGaussian()
	return &model.Formula{Names: l.newSignature("logpdf"), Run: func(x, _, y, jacobian model.Block) {
		if gaussian && (l.factor == nil || x.Finite()) {
			l.evaluateGaussianLogPDF(x, y[0], jacobian)
			return
		}
		var point, gradient []float64
		if jacobian != nil {
			gradient = make([]float64, l.Dim())
		}
		for i := range y[0] {
			point = x.Point(point[:0], i)
			y[0][i] = l.LogPDF(point, gradient)
			for j, derivative := range gradient {
				jacobian[j][i] = derivative
			}
		}
	}}
}

// evaluateGaussianLogPDF is the vectorized LogPDF of a multivariate normal distribution, for a block of points x.
// It solves with the Cholesky factor by forward substitution and, if gradient is not nil, back substitution.
func (l *Law) evaluateGaussianLogPDF(x model.Block, y []float64, gradient model.Block) {
	z, constant := gradient, 0.0
	if gradient == nil {
		z = model.NewBlock(l.Dim(), len(y))
	}
	clear(y)
	for j, marginal := range l.marginals {
		n := marginal.(normal)
		vec.SubMul(z[j], x[j], []float64{n.mean}, []float64{1 / n.sd})
		if constant += n.LogPDF(n.mean); l.factor != nil {
			row := l.factor.RawRowView(j)
			for k, weight := range row[:j] {
				vec.Axpy(z[j], -weight, z[k])
			}
			vec.Affine(z[j], z[j], 1/row[j], 0)
			constant -= math.Log(row[j])
		}
		vec.MulAdd(y, z[j], z[j], y)
	}
	vec.Affine(y, y, -0.5, constant)
	for j := len(gradient) - 1; j >= 0; j-- {
		if l.factor != nil {
			row := l.factor.RawRowView(j)
			vec.Affine(z[j], z[j], 1/row[j], 0)
			for k, weight := range row[:j] {
				vec.Axpy(z[k], -weight, z[j])
			}
		}
		vec.Affine(z[j], z[j], -1/computeSD(l.marginals[j]), 0)
	}
}

// Distribution returns the CDF as a model with one output. The variables must be independent.
func (l *Law) Distribution() (model.Model, error) {
	if l.corr != nil {
		return nil, errors.New("the variables are correlated, so the CDF has no closed form; estimate the probability with propagate")
	}
	return &model.Formula{Names: l.newSignature("cdf"), Run: func(x, _, y, jacobian model.Block) {
		for _, column := range slices.Concat(y, jacobian) {
			vec.Fill(column, 1)
		}
		for j, marginal := range l.marginals {
			for i := range y[0] {
				value := x[j][min(i, len(x[j])-1)]
				p := marginal.CDF(value)
				y[0][i] *= p
				for k, derivatives := range jacobian {
					if k == j {
						derivatives[i] *= math.Exp(marginal.LogPDF(value))
					} else {
						derivatives[i] *= p
					}
				}
			}
		}
	}}, nil
}

func (l *Law) newSignature(name string) model.Signature {
	return model.Signature{Name: name, Inputs: l.Labels(), Outputs: []string{name}, Positional: l.names == nil}
}
