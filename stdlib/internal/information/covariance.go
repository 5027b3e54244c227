package information

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/table"
)

// identifyCovariance tests whether a change of the covariance can leave every H Gamma H' unchanged. The result is
// invariant to the inputs' scales, so it uses the scales that minimize rounding error.
func (s *Linearization) identifyCovariance(pool parallel.Pool, id *Identifiability) error {
	p := s.Problem
	factor, err := s.computeBalancedFactor(pool, id.stack, id.lengths)
	if err != nil {
		return err
	}
	sp, err := s.ComputeSpectrum(pool, factor)
	if err != nil {
		return err
	}
	n, maxRank := CountParameters(p.Family, sp.p), 0
	for i := range sp.unitCount() {
		maxRank = max(maxRank, len(sp.SNR(i)))
	}
	switch {
	case maxRank == sp.p, p.Family == dist.Scale && maxRank > 0:
	case maxRank == 0, p.Family == dist.Full && sp.countPairs() < n:
		id.Covariance, id.UnidentifiedVariances = false, p.Random
	case !sp.canFormBlock(p.Family):
		return newFullCovarianceError(sp.p)
	default:
		signal, err := sp.sumBlock(pool, p.Family, sp.computeRetainedFractions(nil, 0))
		if err != nil {
			return err
		}
		_, rank, vectors, err := computeEigen(pool, signal, n, s.EigenvalueTolerance())
		if err != nil {
			return err
		}
		id.Covariance = rank == n
		for j, input := range p.Random {
			if rank < n && (p.Family == dist.Full || floats.Norm(vectors.RawRowView(j)[rank:], 2) > 1e-4) {
				id.UnidentifiedVariances = append(id.UnidentifiedVariances, input)
			}
		}
	}
	if len(p.ObservationModels.Parameters()) > 0 && maxRank > 0 {
		id.Confounded, err = sp.findConfoundedOutputs(pool)
	}
	return err
}

func newFullCovarianceError(p int) error {
	return fmt.Errorf(`a full covariance of %d inputs is past the limit of 44 for this design; use family="diagonal" or "scale"`, p)
}

// EigenvalueTolerance is RankTolerance for the eigenvalues of an information matrix.
func (s *Linearization) EigenvalueTolerance() float64 {
	return min(max(1e-13, 100*s.RankTolerance()*s.RankTolerance()), 1e-5)
}

func (s *Linearization) computeBalancedFactor(pool parallel.Pool, stack *mat.Dense, lengths []float64) (*mat.Dense, error) {
	p := s.Problem
	if p.Family == dist.Scale {
		return p.Factor, nil
	}
	inverses := table.Gather(lengths, p.Random)
	for j, length := range inverses {
		inverses[j] = 1 / length
	}
	if p.Family == dist.Diagonal {
		return linalg.Diagonal(inverses), nil
	}
	columns := mat.NewDense(len(lengths), len(inverses), nil)
	columns.Apply(func(i, j int, _ float64) float64 { return stack.At(i, p.Random[j]) }, columns)
	_, values, right, err := linalg.SVD(pool, columns)
	if err != nil {
		return nil, err
	}
	right.Apply(func(i, j int, x float64) float64 {
		if values[j] <= s.RankTolerance()*values[0] {
			return 0
		}
		return inverses[i] * x / values[j]
	}, right)
	return right, nil
}

// findConfoundedOutputs returns the outputs in a change F of the noise variances that a change E of the covariance can undo:
// A E A' + F = 0 in every unit. It projects each output's F on the span of the A E A', and looks at what is left.
func (sp *Spectrum) findConfoundedOutputs(pool parallel.Pool) ([]int, error) {
	s, p := sp.linearization, sp.linearization.Problem
	if !sp.canFormBlock(p.Family) {
		return nil, newFullCovarianceError(sp.p)
	}
	n, q := CountParameters(p.Family, sp.p), len(p.Outputs)
	cross, observations := mat.NewDense(q, n, nil), make([]float64, q)
	row := make([]float64, sp.p)
	for i, tangent := range s.Tangents {
		for j, r := range tangent.Observations {
			clear(row)
			for k, column := range p.Random {
				vec.RowAxpy(row, tangent.H.At(j, column)/tangent.W.SD[j], sp.factor.RawRowView(k))
			}
			addCoordinates(cross.RawRowView(r.Output), p.Family, sp.repeatCount(i), row)
			observations[r.Output] += sp.repeatCount(i)
		}
	}
	gram, err := sp.sumBlock(pool, p.Family, sp.snr)
	if err != nil {
		return nil, err
	}
	values, rank, vectors, err := computeEigen(pool, gram, n, s.EigenvalueTolerance())
	if err != nil {
		return nil, err
	}
	explained, err := linalg.Mul(pool, cross, BuildWhiteningBasis(values[:rank], vectors))
	if err != nil {
		return nil, err
	}
	for k, count := range observations {
		scaleInPlace(explained.RawRowView(k), 1/math.Sqrt(max(count, 1)))
	}
	left, cosines, _, err := linalg.SVD(pool, explained)
	if err != nil {
		return nil, err
	}
	var outputs []int
	for k := range q {
		for j, cosine := range cosines {
			if cosine > 1-1e-9 && math.Abs(left.At(k, j)) > 1e-4 {
				outputs = append(outputs, k)
				break
			}
		}
	}
	return outputs, nil
}
