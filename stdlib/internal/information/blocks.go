package information

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// meanBlock selects the information's mean block, where a dist.Family selects a covariance block.
const meanBlock dist.Family = "mean"

// CountParameters returns the number of unknowns in a covariance of p inputs. Their basis E is orthonormal: I/sqrt(p), each
// e_j e_j', or those and each (e_j e_l' + e_l e_j')/sqrt(2), in the row-major order of the lower triangle.
func CountParameters(family dist.Family, p int) int {
	switch family {
	case dist.Scale:
		return 1
	case dist.Full:
		return p * (p + 1) / 2
	}
	return p
}

// addCoordinates adds weight times the coordinates of v v' in the family's basis.
func addCoordinates(dst []float64, family dist.Family, weight float64, v []float64) {
	for j, x := range v {
		switch family {
		case dist.Scale:
			dst[0] += weight * x * x / math.Sqrt(float64(len(v)))
		case dist.Diagonal:
			dst[j] += weight * x * x
		default:
			row := dst[j*(j+1)/2:]
			vec.RowAxpy(row[:j], weight*x*math.Sqrt2, v)
			row[j] += weight * x * x
		}
	}
}

// directionPair is two directions, whose symmetric product has length 1 when multiplied by weight.
type directionPair struct {
	j, l   int
	weight float64
}

func appendPairs(pairs []directionPair, lo, hi int, weight float64) []directionPair {
	for j := lo; j < hi; j++ {
		for l := lo; l < j; l++ {
			pairs = append(pairs, directionPair{j, l, weight})
		}
		pairs = append(pairs, directionPair{j, j, weight / math.Sqrt2})
	}
	return pairs
}

// addProducts adds weight times tr(R E_a R E_b) for the pairs a and b, where R is n x n.
func addProducts(dst []float64, pairs []directionPair, weight float64, r []float64, n int) {
	for i, a := range pairs {
		row, first, second := dst[i*len(pairs):], r[a.j*n:], r[a.l*n:]
		for k, b := range pairs {
			row[k] += weight * a.weight * b.weight * (first[b.j]*second[b.l] + first[b.l]*second[b.j])
		}
	}
}

// sumBlock sums one block of the information over the units, with R = V diag(r) V': R itself for the mean, and
// tr(R E_a R E_b) for a covariance, which is twice its information.
func (sp *Spectrum) sumBlock(pool parallel.Pool, kind dist.Family, r []float64) ([]float64, error) {
	if kind == dist.Scale {
		sum, _ := sp.sumSquares(r)
		return []float64{sum / float64(sp.p)}, nil
	}
	n := CountParameters(kind, sp.p)
	var sums [partCount][]float64
	err := forEachRange(pool, sp.unitCount(), len(r)*sp.p*sp.p+sp.unitCount()*n*n, func(pool parallel.Pool, part, lo, hi int) error {
		sums[part] = make([]float64, n*n)
		return sp.addUnits(pool, sums[part], kind, r, lo, hi)
	})
	for _, sum := range sums[1:] {
		if sum != nil && err == nil {
			vec.Add(sums[0], sums[0], sum)
		}
	}
	return sums[0], err
}

// sumSquares returns the sum of r^2 over the directions of all the units, repeats included, and their number.
func (sp *Spectrum) sumSquares(r []float64) (sum, directions float64) {
	for i := range sp.unitCount() {
		unit := r[sp.starts[i]:sp.starts[i+1]]
		sum, directions = sum+sp.repeatCount(i)*vec.RowDot(unit, unit), directions+sp.repeatCount(i)*float64(len(unit))
	}
	return sum, directions
}

func (sp *Spectrum) addUnits(pool parallel.Pool, sum []float64, kind dist.Family, r []float64, lo, hi int) error {
	p, unit := sp.p, sum
	var pairs []directionPair
	if kind != meanBlock {
		unit = make([]float64, p*p)
	}
	if kind == dist.Full {
		pairs = appendPairs(nil, 0, p, 1)
	}
	for i := lo; i < hi; i++ {
		if p > maxSmallSize && pool.Context().Err() != nil {
			return pool.Context().Err()
		}
		weight := sp.repeatCount(i)
		if kind != meanBlock {
			weight = math.Sqrt(weight)
			clear(unit)
		}
		for j := sp.starts[i]; j < sp.starts[i+1]; j++ {
			v := sp.axis(j)
			for k, x := range v {
				vec.RowAxpy(unit[k*p:(k+1)*p], weight*r[j]*x, v)
			}
		}
		switch kind {
		case dist.Diagonal:
			for k, x := range unit {
				sum[k] += x * x
			}
		case dist.Full:
			addProducts(sum, pairs, 1, unit, p)
		}
	}
	return nil
}

// countPairs returns an upper bound on the number of full-covariance parameters that the units can identify.
func (sp *Spectrum) countPairs() (n int) {
	for i := range sp.unitCount() {
		n += CountParameters(dist.Full, len(sp.SNR(i)))
	}
	return n
}

// maxBlockSize is the largest dimension of a covariance block in the full family, which allows 44 inputs.
const maxBlockSize = 1000

func (sp *Spectrum) canFormBlock(family dist.Family) bool {
	return family != dist.Full || CountParameters(family, sp.p) <= maxBlockSize
}
