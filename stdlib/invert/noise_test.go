package invert

import (
	"context"
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

// opaqueModel hides the Gaussian sub-interface of its likelihoods, which disables the fast path.
type opaqueModel struct{ observation.Model }

func (m opaqueModel) Bind(data observation.Data) observation.Likelihood {
	return struct{ observation.Likelihood }{m.Model.Bind(data)}
}

// newGroupedProblem returns y = x + noise for three groups of two observations, and a missing observation.
func newGroupedProblem() *problem.Problem {
	data := testutil.Must(table.New(newColumn("unit", 0, 0, 1, 1, 1, 2, 2), newColumn("y", 1, 2, 4, math.NaN(), 3, -1, 0)))
	spec := problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 1, 2), Noise: knownNoise(0.5), Data: data, Group: "unit"}
	return testutil.Must(attachData(context.Background(), testutil.Must(problem.New(context.Background(), spec)), nil, nil))
}

func TestFastAndGeneralPathsMatchClosedForm(t *testing.T) {
	// Each group's sum has mean 2 and variance 16.5, and its difference, 1, has variance 0.5. The Jacobian of that map is 2.
	var expectedValue, expectedScore float64
	for _, sum := range []float64{3, 7, -1} {
		expectedValue += math.Log(2) - math.Log(2*math.Pi) - math.Log(16.5*0.5)/2 - (sum-2)*(sum-2)/33 - 1
		expectedScore += 2 * (sum - 2) / 16.5
	}
	for _, isFast := range []bool{true, false} {
		p := newGroupedProblem()
		if !isFast {
			p.ObservationModels.Outputs[0] = opaqueModel{p.ObservationModels.Outputs[0]}
		}
		est := testutil.Must(newEstimator(parallel.NewPool(context.Background(), 1), p, nil))
		actual := testutil.Must(est.computeLaplace(est.newParameters(), nil))
		if usesFastPath := est.batches[1][0].likelihoods == nil; usesFastPath != isFast {
			t.Errorf("usesFastPath is %v; expected %v", usesFastPath, isFast)
		}
		testutil.AssertClose(t, "log-likelihood", actual.value, expectedValue, 1e-12)
		testutil.AssertClose(t, "score of the mean", actual.gradient[0], expectedScore, 1e-12)
		testutil.AssertClose(t, "information on the mean", actual.information.At(0, 0), 3*4/16.5, 1e-12)
	}
}
