package observation

import (
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Correlation is the correlation between the Gaussian measurement errors of one unit's observations. It is immutable.
type Correlation interface {
	// Parameters lists the parameters that are estimated.
	Parameters() []Parameter
	// Factorize returns the Cholesky factor of the total errors' correlation matrix, as diagonal blocks. indices is
	// sorted by row and then by output. sdRatios holds each measurement sd over the total sd, whose remainder is the
	// simulator's independent error; nil means 1 throughout.
	Factorize(indices []Index, sdRatios, parameters []float64) ([]FactorBlock, error)
}

// FactorBlock is a diagonal block of a lower Cholesky factor, for the observations Start to End-1.
type FactorBlock struct {
	Start, End int
	Factor     *mat.Dense
}

// outputCorrelation correlates the outputs within each row. Rows are independent.
type outputCorrelation struct {
	matrix *mat.SymDense
	factor *mat.Dense
}

// NewOutputCorrelation returns a known correlation between the outputs of each row, given the correlation matrix and
// its lower Cholesky factor.
func NewOutputCorrelation(matrix *mat.SymDense, factor *mat.Dense) Correlation {
	return outputCorrelation{matrix, factor}
}

func (outputCorrelation) Parameters() []Parameter { return nil }

func (c outputCorrelation) Factorize(indices []Index, sdRatios, _ []float64) (blocks []FactorBlock, err error) {
	for start, end := 0, 0; start < len(indices); start = end {
		for end < len(indices) && indices[end].Row == indices[start].Row {
			end++
		}
		block := FactorBlock{start, end, c.factor}
		if end-start < c.matrix.SymmetricDim() || sdRatios != nil {
			// The factor of a submatrix is not a submatrix of the factor, so missing outputs are deleted first.
			submatrix := mat.NewSymDense(end-start, nil)
			for i := start; i < end; i++ {
				submatrix.SetSym(i-start, i-start, 1)
				for j := start; j < i; j++ {
					correlation := c.matrix.At(indices[i].Output, indices[j].Output)
					if sdRatios != nil {
						correlation *= sdRatios[i] * sdRatios[j]
					}
					submatrix.SetSym(i-start, j-start, correlation)
				}
			}
			if block.Factor, err = linalg.Cholesky(parallel.Pool{}, submatrix); err != nil {
				return nil, err
			}
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}
