package linearize

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// unitFit is one unit's whitened coefficient matrix, with its diagnostics.
type unitFit struct {
	coefficients *mat.Dense
	// tie is true if another matrix fits equally well.
	tie bool
	// unexplained is the divergence between the noisy outputs' Gaussians, where there are more observations than inputs.
	unexplained float64
}

// fitMeanSquare returns the least-squares coefficients, with each singular value raised to at least lowest. It drops
// singular values within sampling error of 0, because the Fisher verdict is discontinuous in the rank.
func (m *moments) fitMeanSquare(pool parallel.Pool, floor, lowest float64) (unitFit, error) {
	u, values, v, err := linalg.SVD(pool, m.coefficients)
	if err != nil {
		return unitFit{}, err
	}
	taylor, err := linalg.SingularValues(pool, m.taylor)
	if err != nil {
		return unitFit{}, err
	}
	for j, value := range values {
		sampled := value*value < 4*m.residualVariance/float64(m.points) && taylor[j] <= floor*taylor[0]
		if values[j] = max(value, lowest); sampled || value <= floor*values[0] {
			values[j] = 0
		}
	}
	var jacobian mat.Dense
	jacobian.Product(u, linalg.Diagonal(values), v.T())
	return unitFit{coefficients: &jacobian}, nil
}

// fitKL returns the matrix B with B B' nearest the outputs' covariance, rotated as near as possible to the least-squares
// coefficients (the orthogonal Procrustes problem).
func (m *moments) fitKL(pool parallel.Pool) (unitFit, error) {
	q, p := m.coefficients.Dims()
	var cov mat.SymDense
	cov.SymRankK(m.residualCov, 1, m.coefficients)
	values, vectors, err := linalg.Eigen(pool, &cov)
	if err != nil {
		return unitFit{}, err
	}
	var f unitFit
	k := min(p, q)
	for _, value := range values[k:] {
		f.unexplained += max(value-math.Log1p(max(value, 0)), 0) / 2
	}
	root := mat.NewDense(q, k, nil)
	root.Apply(func(i, j int, _ float64) float64 {
		if values[j] <= 1e-13*values[0] {
			return 0
		}
		return vectors.At(i, j) * math.Sqrt(values[j])
	}, root)
	var overlap mat.Dense
	overlap.Mul(root.T(), m.coefficients)
	u, cosines, v, err := linalg.SVD(pool, &overlap)
	if err != nil {
		return unitFit{}, err
	}
	f.coefficients, f.tie = &mat.Dense{}, values[k-1] > 1e-13*values[0] && cosines[k-1] < 2*values[k-1]/math.Sqrt(float64(m.points))
	f.coefficients.Product(root, u, v.T())
	return f, nil
}

// unwhitenFit returns the tangent at the mean whose whitened form is shift + jacobian z. Inputs without variability keep
// their Taylor derivatives.
func unwhitenFit(pool parallel.Pool, p *problem.Problem, tangent problem.Linearization, shift []float64, jacobian *mat.Dense) (problem.Linearization, error) {
	transposed, err := linalg.SolveLowerT(pool, p.Factor, jacobian.T())
	if err != nil {
		return tangent, err
	}
	rows := model.NewBlock(len(shift), len(p.Random)+1)
	for k, row := range rows {
		mat.Col(row[1:], k, transposed)
		row[0] = shift[k]
	}
	tangent.W.Unwhiten(rows)
	tangent.H, tangent.Values = mat.DenseCopyOf(tangent.H), slices.Clone(tangent.Values)
	for k, row := range rows {
		tangent.Values[k] += row[0]
		for j, input := range p.Random {
			tangent.H.Set(k, input, row[j+1])
		}
	}
	return tangent, nil
}

// linearizeAt returns the tangents at the point at, with Values extrapolated to the mean and the whiteners of base.
func linearizeAt(pool parallel.Pool, p *problem.Problem, base []problem.Linearization, at []float64) ([]problem.Linearization, error) {
	if slices.Equal(at, p.Mean) {
		return slices.Clone(base), nil
	}
	tangents, err := p.Linearize(pool, problem.CollectUnits(base), at)
	if err != nil {
		return nil, err
	}
	step := make([]float64, len(at))
	vec.Sub(step, p.Mean, at)
	for i := range tangents {
		tangents[i].W = base[i].W
		for k := range tangents[i].Values {
			tangents[i].Values[k] += vec.Dot(step, tangents[i].H.RawRowView(k))
		}
	}
	return tangents, nil
}

// computeErrorFraction is the squared error of the linear models, as a fraction of the whitened outputs' variance.
func computeErrorFraction(pool parallel.Pool, p *problem.Problem, base, lines []problem.Linearization, all []*moments) (float64, error) {
	var squaredError, variance float64
	for i, m := range all {
		jacobian, err := ComputeSignal(pool, p, &lines[i])
		if err != nil {
			return 0, err
		}
		shift := make([]float64, len(m.shift))
		vec.Sub(shift, lines[i].Values, base[i].Values)
		base[i].W.Whiten(model.BroadcastPoint(shift))
		squaredError += float64(base[i].Count) * m.computeMSE(shift, jacobian)
		variance += float64(base[i].Count) * m.computeVariance()
	}
	if squaredError == 0 {
		return 0, nil
	}
	return squaredError / variance, nil
}
