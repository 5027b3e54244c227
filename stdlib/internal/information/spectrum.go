package information

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Spectrum is the singular value decomposition of each unit's A = W H L. It belongs to one goroutine, but SNR and
// Axis may be called from several once Decompose has returned.
type Spectrum struct {
	linearization *Linearization
	factor        *mat.Dense
	p             int
	// Unit i has the directions starts[i] to starts[i+1]: a squared singular value and a right vector for each.
	starts    []int
	snr, axes []float64
	// cutoff is the squared singular value up to which directions were dropped.
	cutoff    float64
	mean, cov ratioFunc
	// margin is the last one found, and c its constant.
	margin, c float64
}

// ComputeSpectrum decomposes the signal for a Cholesky factor, and drops the singular values below RankTolerance.
func (s *Linearization) ComputeSpectrum(pool parallel.Pool, factor *mat.Dense) (*Spectrum, error) {
	sp := &Spectrum{linearization: s, factor: factor, p: len(s.Problem.Random)}
	if sp.p == 0 {
		sp.starts, sp.axes = make([]int, len(s.Tangents)+1), []float64{}
		return sp, nil
	}
	if len(s.Tangents) > 1 || s.starts[1] <= maxSmallSize || s.Problem.Family == dist.Diagonal {
		return sp, sp.Decompose(pool)
	}
	// A single H needs only its singular values, which are much cheaper than the vectors.
	a, err := s.computeSignal(pool, factor)
	if err != nil {
		return nil, err
	}
	if sp.snr, err = SingularValues(pool, a, sp.p); err != nil {
		return nil, err
	}
	for j, value := range sp.snr {
		sp.snr[j] = value * value
	}
	sp.starts = []int{0, len(sp.snr)}
	sp.dropBelow(s.RankTolerance())
	return sp, nil
}

// Decompose finds the right vectors, if Spectrum did not need them.
func (sp *Spectrum) Decompose(pool parallel.Pool) error {
	if sp.axes != nil {
		return nil
	}
	s, p := sp.linearization, sp.p
	a, err := s.computeSignal(pool, sp.factor)
	if err != nil {
		return err
	}
	sp.axes, sp.snr, sp.starts = a, make([]float64, len(a)/p), slices.Clone(s.starts)
	err = forEachRange(pool, len(s.Tangents), 20*len(a)*s.starts[1], func(pool parallel.Pool, _, lo, hi int) error {
		for i := lo; i < hi; i++ {
			if err := orthogonalizeRows(pool, a[s.starts[i]*p:s.starts[i+1]*p], p, p); err != nil {
				return err
			}
			for j := s.starts[i]; j < s.starts[i+1]; j++ {
				row := a[j*p : (j+1)*p]
				if sp.snr[j] = vec.RowDot(row, row); sp.snr[j] > 0 {
					scaleInPlace(row, 1/math.Sqrt(sp.snr[j]))
				}
			}
		}
		return nil
	})
	sp.dropBelow(s.RankTolerance())
	return err
}

// dropBelow removes the singular values up to a fraction of the largest.
func (sp *Spectrum) dropBelow(fraction float64) {
	if len(sp.snr) == 0 {
		return
	}
	sp.cutoff = max(sp.cutoff, fraction*fraction*slices.Max(sp.snr))
	kept, from := 0, 0
	for i := 1; i < len(sp.starts); i++ {
		for ; from < sp.starts[i]; from++ {
			if sp.snr[from] <= sp.cutoff {
				continue
			}
			if sp.snr[kept] = sp.snr[from]; sp.axes != nil && kept != from {
				copy(sp.axes[kept*sp.p:], sp.axes[from*sp.p:(from+1)*sp.p])
			}
			kept++
		}
		sp.starts[i] = kept
	}
	if sp.snr = sp.snr[:kept]; sp.axes != nil {
		sp.axes = sp.axes[:kept*sp.p]
	}
}

// MaxSNR returns the largest signal-to-noise ratio of any unit.
func (sp *Spectrum) MaxSNR() float64 { return vec.MaxAbs(sp.snr) }

// SNR returns the signal-to-noise ratios of unit i, largest first. Their number is its rank. Do not change them.
func (sp *Spectrum) SNR(i int) []float64 { return sp.snr[sp.starts[i]:sp.starts[i+1]:sp.starts[i+1]] }

// Axis returns the right vector j of unit i, after Decompose. Do not change it.
func (sp *Spectrum) Axis(i, j int) []float64 { return sp.axis(sp.starts[i] + j) }

func (sp *Spectrum) axis(j int) []float64 { return sp.axes[j*sp.p : (j+1)*sp.p] }

// DirectionCount is the sum of the distinct units' ranks.
func (sp *Spectrum) DirectionCount() int { return len(sp.snr) }

func (sp *Spectrum) unitCount() int            { return len(sp.starts) - 1 }
func (sp *Spectrum) repeatCount(i int) float64 { return float64(sp.linearization.Tangents[i].Count) }

// ComputeEntropyMargin returns the entropy margin: the geometric mean of the singular values. It is 0 if a unit has fewer than
// it has observations.
func (sp *Spectrum) ComputeEntropyMargin() float64 {
	sum := 0.0
	for i := range sp.unitCount() {
		snr := sp.SNR(i)
		if len(snr) < len(sp.linearization.Tangents[i].Observations) {
			return 0
		}
		for _, s := range snr {
			sum += sp.repeatCount(i) * math.Log(s) / float64(2*len(snr))
		}
	}
	return math.Exp(sum / float64(sp.linearization.UnitCount()))
}

// computeRetainedFractions returns the fraction of each direction's information that survives a noise m times as large.
func (sp *Spectrum) computeRetainedFractions(dst []float64, m float64) []float64 {
	dst = slices.Grow(dst[:0], len(sp.snr))
	for _, s := range sp.snr {
		dst = append(dst, s/(m*m+s))
	}
	return dst
}
