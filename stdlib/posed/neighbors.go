package posed

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// neighborRank is k in the k-nearest-neighbor density estimate.
const neighborRank = 4

// kdTree is a k-d tree on flat storage that returns only the distance to a point's k-th neighbor. gonum's tree allocates
// for each point and each query.
type kdTree struct {
	dim    int
	points []float64 // row-major, in leaf order
	nodes  []kdNode
	// nearest holds the least squared distances so far, ascending, with the point's own 0 first.
	nearest [neighborRank + 1]float64
}

// kdNode is a leaf with the points lo to hi-1 if right is 0; otherwise its left child follows it.
type kdNode struct {
	cut                 float64
	axis, lo, hi, right int32
}

func (t *kdTree) build(columns model.Block) {
	n := len(columns[0])
	t.dim, t.nodes = len(columns), t.nodes[:0]
	t.points = slices.Grow(t.points[:0], n*t.dim)[:n*t.dim]
	vec.Interleave(t.points, columns, n)
	t.split(0, n)
}

// split partitions points lo to hi-1 at the mean of the axis of largest variance, both estimated from a subsample.
func (t *kdTree) split(lo, hi int) {
	const leafSize, subsampleSize = 12, 12
	self, dim, points := len(t.nodes), t.dim, t.points
	if t.nodes = append(t.nodes, kdNode{lo: int32(lo), hi: int32(hi)}); hi-lo <= leafSize {
		return
	}
	axis, cut, maxVariance := 0, 0.0, -1.0
	for a := range dim {
		var sum, squares float64
		for i := range subsampleSize {
			x := points[(lo+i*(hi-lo)/subsampleSize)*dim+a] - points[lo*dim+a]
			sum, squares = sum+x, squares+x*x
		}
		if width := squares - sum*sum/subsampleSize; width > maxVariance {
			axis, cut, maxVariance = a, points[lo*dim+a]+sum/subsampleSize, width
		}
	}
	middle := lo
	for i := lo; i < hi; i++ { // always swapping avoids a branch that cannot be predicted
		a, b, below := points[i*dim:(i+1)*dim], points[middle*dim:(middle+1)*dim], 0
		if a[axis] < cut {
			below = 1
		}
		for k, x := range a {
			a[k], b[k] = b[k], x
		}
		middle += below
	}
	if middle == lo || middle == hi {
		return
	}
	t.split(lo, middle)
	t.nodes[self].cut, t.nodes[self].axis, t.nodes[self].right = cut, int32(axis), int32(len(t.nodes))
	t.split(middle, hi)
}

func (t *kdTree) search(index int32, point []float64) {
	current := &t.nodes[index]
	if current.right == 0 {
		t.scan(t.points[int(current.lo)*t.dim:int(current.hi)*t.dim], point)
		return
	}
	gap, near, far := point[current.axis]-current.cut, index+1, current.right
	if gap >= 0 {
		near, far = far, near
	}
	if t.search(near, point); gap*gap < t.nearest[neighborRank] {
		t.search(far, point)
	}
}

func (t *kdTree) scan(points, point []float64) {
	for ; len(points) >= len(point) && t.nearest[neighborRank] > 0; points = points[len(point):] {
		squared := 0.0
		for k, x := range point {
			squared += (points[k] - x) * (points[k] - x)
		}
		if squared < t.nearest[neighborRank] {
			k := neighborRank
			for ; k > 0 && t.nearest[k-1] > squared; k-- {
				t.nearest[k] = t.nearest[k-1]
			}
			t.nearest[k] = squared
		}
	}
}

// estimateEntropy returns the Kozachenko-Leonenko estimate, in nats, from independent standardized draws. It is -Inf if
// neighborRank+1 draws coincide. logs is scratch space with one element per draw.
func (t *kdTree) estimateEntropy(ctx context.Context, columns model.Block, logs []float64) float64 {
	t.build(columns)
	for i := 0; i < len(logs) && (i%1024 != 0 || ctx.Err() == nil); i++ {
		for k := range t.nearest {
			t.nearest[k] = math.Inf(1)
		}
		t.search(0, t.points[i*t.dim:(i+1)*t.dim])
		logs[i] = t.nearest[neighborRank]
	}
	vec.Log(logs, logs)
	n, q := float64(len(logs)), float64(t.dim)
	logGamma, _ := math.Lgamma(q/2 + 1)
	return mathext.Digamma(n) - mathext.Digamma(neighborRank) + q/2*math.Log(math.Pi) - logGamma + q/2*vec.Sum(logs)/n
}
