package adequacy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/report"
)

// outlier is an observation, by its unit and its offset in that unit's stack.
type outlier struct {
	unit, offset int
	// square is that of its deleted residual, and pValue has Bonferroni's correction for the number of observations.
	square, pValue float64
}

// findOutliers is the generalized extreme studentized deviate test (Rosner, 1983) on the deleted residuals. Each is
// compared with the scatter of the smaller ones, so neither a variance that outliers have inflated nor a noise that is
// understated decides the result. It returns at most one outlier for each unit, the largest first.
//
// A gross outlier also distorts the ratios between fitted variances, so that ordinary residuals can stand out from that
// scatter. A candidate far below the largest square, here or among those found earlier, must therefore be significant
// without studentizing too.
func findOutliers(r *residualSet, largestSquare float64) []outlier {
	n := float64(len(r.deleted))
	var candidates []outlier
	for i := range r.units {
		best := outlier{unit: i}
		for offset, x := range r.deleted[r.starts[i]:r.starts[i+1]] {
			if x*x > best.square {
				best.offset, best.square = offset, x*x
			}
		}
		if best.square > 2*math.Log(n) { // about the greatest of n squared normal variables
			candidates = append(candidates, best)
		}
	}
	slices.SortStableFunc(candidates, func(a, b outlier) int { return cmp.Compare(b.square, a.square) })
	count, remainder := 0, r.sumSquares
	for rank := 0; rank < len(candidates) && rank < (r.dof+2)/4; rank++ {
		candidate, dof := &candidates[rank], float64(r.dof-rank-1)
		if largestSquare = max(largestSquare, candidate.square); candidate.square < largestSquare/2 && 2*n*dist.Phi(-math.Sqrt(candidate.square)) > OutlierLevel {
			break
		}
		remainder -= candidate.square
		statistic := math.Sqrt(candidate.square * dof / max(remainder, 1e-12*r.sumSquares))
		if candidate.pValue = 2 * n * (distuv.StudentsT{Sigma: 1, Nu: dof}).CDF(-statistic); candidate.pValue <= OutlierLevel {
			count = rank + 1
		}
	}
	if count == 0 {
		return nil
	}
	return candidates[:count]
}

// DescribeRows names some row indices: "index 3", or "indices 3 and 5".
func DescribeRows(rows []int) string {
	const maxListed = 8
	var texts []string
	for _, row := range rows[:min(len(rows), maxListed)] {
		texts = append(texts, strconv.Itoa(row))
	}
	if len(rows) == 1 {
		return "index " + texts[0]
	}
	if len(rows) > maxListed {
		texts = append(texts, fmt.Sprintf("%d more", len(rows)-maxListed))
	}
	return "indices " + report.JoinWords(texts, "and")
}

func describeOutliers(rows []int) Rejection {
	if len(rows) == 1 {
		return Rejection{"the row at " + DescribeRows(rows) + " is an outlier", "an error in that row; correct it or leave it out, or use student_noise"}
	}
	return Rejection{"the rows at " + DescribeRows(rows) + " are outliers", "errors in those rows, or heavy tails; correct them or leave them out, or use student_noise"}
}
