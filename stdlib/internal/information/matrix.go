package information

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// Layout gives the sizes of the blocks of an information matrix, in order. The first two describe the random inputs, in
// coordinates in which observing them directly carries the identity matrix per unit: the mean of z, and the
// covariance in the basis of CountParameters. Then come the elements of u without variance, and the unconstrained
// parameters of the noise.
type Layout struct{ Means, Covariances, Unknowns, Noises int }

// NewLayout returns the layout for p. It has no covariance or noise block if meansOnly is set or the first is too large.
func NewLayout(p *problem.Problem, meansOnly bool) Layout {
	l := Layout{Means: len(p.Random), Unknowns: len(p.Mean) - len(p.Random)}
	if count := CountParameters(p.Family, l.Means); !meansOnly && (p.Family != dist.Full || count <= maxBlockSize) {
		if l.Noises = len(p.ObservationModels.Parameters()); l.Means > 0 {
			l.Covariances = count
		}
	}
	return l
}

// RandomSize is the size of the blocks that describe the random inputs.
func (l Layout) RandomSize() int { return l.Means + l.Covariances }

// Size is the dimension of the matrix.
func (l Layout) Size() int { return l.RandomSize() + l.Unknowns + l.Noises }

// ComputeInformation returns the Fisher information in the distinct units lo to hi-1, repeats included.
func (sp *Spectrum) ComputeInformation(pool parallel.Pool, layout Layout, lo, hi int) (*mat.Dense, error) {
	total, err := sp.ComputeRandomInformation(pool, layout, 1, lo, hi)
	if err != nil || layout.Unknowns+layout.Noises == 0 {
		return total, err
	}
	for i := lo; i < hi; i++ {
		if err := sp.addNuisanceInformation(pool, total, layout, i); err != nil {
			return nil, err
		}
	}
	return total, nil
}

// ComputeRandomInformation is ComputeInformation for the blocks of the random inputs alone, at m times the noise.
// The other blocks are 0.
func (sp *Spectrum) ComputeRandomInformation(pool parallel.Pool, layout Layout, m float64, lo, hi int) (*mat.Dense, error) {
	total, offset := mat.NewDense(layout.Size(), layout.Size(), nil), 0
	if err := sp.Decompose(pool); err != nil {
		return nil, err
	}
	units := &Spectrum{linearization: &Linearization{Tangents: sp.linearization.Tangents[lo:hi]}, p: sp.p, starts: make([]int, hi-lo+1)}
	for i := range units.starts {
		units.starts[i] = sp.starts[lo+i] - sp.starts[lo]
	}
	units.snr, units.axes = sp.snr[sp.starts[lo]:sp.starts[hi]], sp.axes[sp.starts[lo]*sp.p:sp.starts[hi]*sp.p]
	for b, size := range []int{layout.Means, layout.Covariances} {
		if size == 0 {
			break
		}
		block, err := units.sumBlock(pool, []dist.Family{meanBlock, sp.linearization.Problem.Family}[b], units.computeRetainedFractions(nil, m))
		if err != nil {
			return nil, err
		}
		for i := range size {
			copy(total.RawRowView(offset + i)[offset:], block[i*size:(i+1)*size])
		}
		offset += size
	}
	return total, nil
}

// unitBasis is the left singular vectors of one unit's A = W H L. With r = snr/(1+snr), the whitened observations have
// precision I - U diag(r) U'.
type unitBasis struct {
	vectors [][]float64
	snr     []float64
}

// split returns the coordinates of x in the basis, and the part of x outside it. That part is exactly 0 if the basis is
// complete, so that a small information is not lost in rounding.
func (b unitBasis) split(x []float64) (coordinates, outside []float64) {
	coordinates, outside = make([]float64, len(b.vectors)), make([]float64, len(x))
	for j, u := range b.vectors {
		coordinates[j] = vec.RowDot(u, x)
	}
	if len(b.vectors) < len(x) {
		copy(outside, x)
		for j, u := range b.vectors {
			vec.RowAxpy(outside, -coordinates[j], u)
		}
	}
	return coordinates, outside
}

// addNuisanceInformation adds unit i's information on the unknown inputs and the noise, and their cross terms.
func (sp *Spectrum) addNuisanceInformation(pool parallel.Pool, total *mat.Dense, layout Layout, i int) error {
	p, tangent := sp.linearization.Problem, &sp.linearization.Tangents[i]
	whitened, err := tangent.W.Multiply(pool, tangent.H)
	if err != nil {
		return err
	}
	basis, move := unitBasis{snr: sp.SNR(i)}, make([]float64, len(p.Mean))
	for j, snr := range basis.snr {
		for a, input := range p.Random {
			move[input] = vec.RowDot(sp.factor.RawRowView(a), sp.Axis(i, j)) / math.Sqrt(snr)
		}
		u := make([]float64, len(tangent.Observations))
		for k := range u {
			u[k] = vec.RowDot(whitened.RawRowView(k), move)
		}
		basis.vectors = append(basis.vectors, u)
	}
	add := func(a, b int, value float64) {
		if total.RawRowView(a)[b] += sp.repeatCount(i) * value; a != b {
			total.RawRowView(b)[a] += sp.repeatCount(i) * value
		}
	}
	var insides, outsides [][]float64
	for input, sd := range p.SD {
		if sd > 0 {
			continue
		}
		inside, outside := basis.split(mat.Col(nil, input, whitened))
		row := layout.RandomSize() + len(insides)
		for j, snr := range basis.snr {
			inside[j] /= math.Sqrt(1 + snr)
			for a, x := range sp.Axis(i, j) {
				add(row, a, inside[j]*math.Sqrt(snr/(1+snr))*x)
			}
		}
		insides, outsides = append(insides, inside), append(outsides, outside)
		for b := range insides {
			add(row, layout.RandomSize()+b, vec.RowDot(inside, insides[b])+vec.RowDot(outside, outsides[b]))
		}
	}
	if layout.Noises == 0 {
		return nil
	}
	return sp.addNoiseInformation(add, layout, i, basis)
}

// AddSymmetricCoordinates adds to dst the coordinates of the change weight (a b' + b a') in the covariance of z.
func AddSymmetricCoordinates(dst []float64, family dist.Family, weight float64, a, b []float64) {
	combination := make([]float64, len(a))
	for _, sign := range []float64{1, -1} {
		copy(combination, a)
		vec.RowAxpy(combination, sign, b)
		addCoordinates(dst, family, sign*weight/(2*math.Sqrt2), combination)
	}
}
