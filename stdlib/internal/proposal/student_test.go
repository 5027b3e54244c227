package proposal

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

func TestStudentMatchesReferenceDistribution(t *testing.T) {
	const dof, drawCount = 5, 20000
	center, factor := []float64{1, -2, 3}, Factor{{2}, {0.5, 1}, {-1, 3}}
	scale := mat.NewSymDense(3, []float64{4, 1, 0, 1, 1.25, -1, 0, -1, 10})
	testutil.AssertAllClose(t, "scale matrix", factor.Covariance().RawMatrix().Data, scale.RawSymmetric().Data, 1e-15)
	student, x, scratch := NewStudent(center, factor, dof), []float64{0.3, 1, -4}, make([]float64, 3)
	reference, _ := distmv.NewStudentsT(center, scale, dof, nil)
	testutil.AssertClose(t, "log density", student.LogPDF(x, scratch), reference.LogProb(x), 1e-13)

	// The squared Mahalanobis distance over the dimension has the distribution F(3, dof).
	random, normals, belowCount := rand.New(rand.NewPCG(1, 2)), make([]float64, student.NormalCount()), 0.0
	for range drawCount {
		for i := range normals {
			normals[i] = random.NormFloat64()
		}
		if student.Draw(x, normals, 1); factor.Whiten(scratch, x, center)/3 < 3 {
			belowCount++
		}
	}
	expected := distuv.F{D1: 3, D2: dof}.CDF(3)
	if actual := belowCount / drawCount; math.Abs(actual-expected) > 4*math.Sqrt(expected*(1-expected)/drawCount) {
		t.Errorf("P(F < 3) is %v; expected %v", actual, expected)
	}
}
