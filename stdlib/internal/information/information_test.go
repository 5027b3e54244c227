package information

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

var serialPool parallel.Pool

// newLinearization returns the linearization of a problem with one matrix for each row.
func newLinearization(tb testing.TB, family dist.Family, cov mat.Matrix, noise problem.Noise, hs ...*mat.Dense) *Linearization {
	q, p := hs[0].Dims()
	names := model.Signature{Name: "g", Inputs: model.NumberedNames("x", p), Covariates: []string{"row"}, Outputs: model.NumberedNames("y", q)}
	g := &model.Formula{Names: names, IsLinear: true, Run: func(_, d, y, jacobian model.Block) {
		for i := range y[0] {
			for index, derivative := range hs[int(d.Point(nil, i)[0])].RawMatrix().Data {
				jacobian[index][i] = derivative
			}
		}
	}}
	rows := make([]float64, len(hs))
	for i, h := range hs {
		rows[i] = float64(slices.Index(hs, h))
	}
	pr := testutil.Must(problem.New(tb.Context(), problem.Spec{
		Model: g, Law: testutil.Must(dist.Gaussian(serialPool, make([]float64, p), cov)), Noise: noise, Family: family,
		Data: testutil.Must(table.New(table.Column{Name: "row", Numbers: rows})),
	}))
	return testutil.Must(Linearize(serialPool, pr, pr.Mean))
}

func newNoise(values ...float64) problem.Noise { return problem.Noise{SD: values} }

func newRowMatrices(p int, entries ...float64) (hs []*mat.Dense) {
	for row := range slices.Chunk(entries, p) {
		hs = append(hs, mat.NewDense(1, p, row))
	}
	return hs
}

func TestStraightLineInEachFamily(t *testing.T) {
	for family, expected := range map[dist.Family][2]float64{
		dist.Scale: {0.4610470975, 1.4710099726}, dist.Diagonal: {0.3886495311, 1.2878995304}, dist.Full: {0.3718024985, 1.25},
	} {
		s := newLinearization(t, family, linalg.Diagonal([]float64{1, 0.25}), newNoise(0.8), newRowMatrices(2, 1, 0, 1, 1, 1, 2)...)
		sp := testutil.Must(s.ComputeSpectrum(serialPool, s.Problem.Factor))
		mean, cov, _ := sp.ComputeRatios(serialPool, 1)
		testutil.AssertClose(t, "mean ratio", mean, 0.6175465545, 1e-9)
		testutil.AssertClose(t, "covariance ratio", cov, expected[0], 1e-9)
		testutil.AssertClose(t, "margin", testutil.Must(sp.ComputeMargin(serialPool, DefaultC)), expected[1], 1e-9)
		testutil.AssertClose(t, "Sobol", testutil.Must(s.ComputeSobolMargin(serialPool, s.Problem.Factor)), 1.4877975893, 1e-9)
		testutil.AssertClose(t, "entropy", sp.ComputeEntropyMargin(), 1.4562413134, 1e-9)
		id := testutil.Must(s.Identify(serialPool, s.Problem.SD))
		testutil.AssertClose(t, "cond", id.Cond, 2.8058837015, 1e-9)
		testutil.AssertClose(t, "se", computeSE(s)[1], 1.0241509338, 1e-9)
		if family == dist.Full {
			testutil.AssertClose(t, "inflation", testutil.Must(sp.ComputeInflation(serialPool)), 20.2935357837, 1e-9)
		}
	}
}

func newRandomMatrix(r *rand.Rand, q, p int) *mat.Dense {
	a := mat.NewDense(q, p, nil)
	a.Apply(func(int, int, float64) float64 { return r.NormFloat64() }, a)
	return a
}

func multiplyAll(factors ...mat.Matrix) *mat.Dense {
	var result mat.Dense
	result.Product(factors...)
	return &result
}

func newRandomCovariance(r *rand.Rand, n int) *mat.Dense {
	a := newRandomMatrix(r, n, n)
	a = multiplyAll(a, a.T())
	a.Add(a, linalg.Identity(n))
	return a
}

func computePseudoInverse(a *mat.Dense) *mat.Dense {
	u, values, v, _ := linalg.SVD(parallel.Pool{}, a)
	for j := len(values) - 1; j >= 0; j-- {
		if values[j] > 1e-11*values[0] {
			values[j] = 1 / values[j]
		} else {
			values[j] = 0
		}
	}
	return multiplyAll(v, linalg.Diagonal(values), u.T())
}

// computeGaussianInformation is formula (26) of Blazere and Bousquet, in the raw parameters: the mean, then the changes.
func computeGaussianInformation(hs []*mat.Dense, gamma, sigma *mat.Dense, changes []*mat.Dense) *mat.Dense {
	p, _ := gamma.Dims()
	total := mat.NewDense(p+len(changes), p+len(changes), nil)
	for _, h := range hs {
		c := multiplyAll(h, gamma, h.T())
		if sigma != nil {
			c.Add(c, sigma)
		}
		inner := multiplyAll(h.T(), computePseudoInverse(c), h)
		mean := total.Slice(0, p, 0, p).(*mat.Dense)
		mean.Add(mean, inner)
		for a, ea := range changes {
			for b, eb := range changes {
				total.Set(p+a, p+b, total.At(p+a, p+b)+mat.Trace(multiplyAll(inner, ea, inner, eb))/2)
			}
		}
	}
	return total
}

func buildCovarianceBasis(family dist.Family, gamma *mat.Dense) (changes []*mat.Dense) {
	p, _ := gamma.Dims()
	if family == dist.Scale {
		return []*mat.Dense{gamma}
	}
	for j := range p {
		for l := range j + 1 {
			if l == j || family == dist.Full {
				e := mat.NewDense(p, p, nil)
				e.Set(j, l, 1)
				e.Set(l, j, 1)
				changes = append(changes, e)
			}
		}
	}
	return changes
}

func TestMarginMatchesFormula26(t *testing.T) {
	r := rand.New(rand.NewPCG(26, 1))
	for trial := range 300 {
		p, q, family := 1+r.IntN(4), 1+r.IntN(4), []dist.Family{dist.Scale, dist.Diagonal, dist.Full}[trial%3]
		if trial < 2 {
			p, q = 17, 15 // past the size at which LAPACK takes over
		}
		gamma, sigma, c := newRandomCovariance(r, p), newRandomCovariance(r, q), 1.5+5*r.Float64()
		if family == dist.Diagonal {
			gamma.MulElem(gamma, linalg.Identity(p))
		}
		var hs []*mat.Dense
		for i := range 1 + r.IntN(4) {
			if hs = append(hs, newRandomMatrix(r, q, p)); i > 0 && r.IntN(4) == 0 {
				hs = append(hs, hs[0])
			}
		}
		s := newLinearization(t, family, gamma, problem.Noise{Law: testutil.Must(dist.Gaussian(serialPool, make([]float64, q), sigma))}, hs...)
		m := testutil.Must(s.ComputeFisherMargin(serialPool, s.Problem.Factor, c))
		sigma.Scale(m*m, sigma)
		changes := buildCovarianceBasis(family, gamma)
		signal, observed := computeGaussianInformation(hs, gamma, nil, changes), computeGaussianInformation(hs, gamma, sigma, changes)
		values, rank, vectors, _ := computeEigen(parallel.Pool{}, flatten(signal), p+len(changes), 1e-11)
		basis := BuildWhiteningBasis(values[:rank], vectors)
		testutil.AssertClose(t, "the ratio at the margin", testutil.Must(computeMinEigenvalue(serialPool, flatten(multiplyAll(basis.T(), observed, basis)), rank)), 1/c, 1e-6)
		if id := testutil.Must(s.Identify(serialPool, s.Problem.SD)); (id.Err() == nil) != (rank == p+len(changes)) {
			t.Errorf("trial %d: the information has rank %d of %d, but identifiability says %v", trial, rank, p+len(changes), id.Err())
		}
	}
}

func TestNullSpaceIsReported(t *testing.T) {
	s := newLinearization(t, dist.Scale, linalg.Identity(3), newNoise(1), newRowMatrices(3, 1, 2, 0, 0, 0, 1)...)
	id := testutil.Must(s.Identify(serialPool, s.Problem.SD))
	if actual := id.Err().Error(); !strings.Contains(actual, "fix x0 + 2 x1 and x2 and say nothing of a move of (x0, x1) along (-2, 1)") {
		t.Error(actual)
	}
	se := computeSE(s)
	testutil.AssertClose(t, "an unidentified input's error", se[0], math.Inf(1), 0)
	testutil.AssertClose(t, "an identified input's error", se[2], math.Sqrt2, 1e-12)
}

func TestNoiseConfoundedWithInputVariance(t *testing.T) {
	unknown := problem.Noise{SD: []float64{1}, Estimated: true}
	for _, c := range []struct {
		hs       []*mat.Dense
		expected []int
	}{
		{newRowMatrices(1, 2), []int{0}},
		{newRowMatrices(1, 1, -1), []int{0}},
		{newRowMatrices(1, 1, 2), nil},
		{[]*mat.Dense{mat.NewDense(2, 1, []float64{1, 1})}, nil},
		{[]*mat.Dense{mat.NewDense(2, 1, []float64{0, 1})}, []int{1}},
	} {
		s := newLinearization(t, dist.Diagonal, linalg.Identity(1), unknown, c.hs...)
		if actual := testutil.Must(s.Identify(serialPool, s.Problem.SD)).Confounded; !slices.Equal(actual, c.expected) {
			t.Errorf("%v: confounded outputs are %v, expected %v", c.hs[0].RawMatrix().Data, actual, c.expected)
		}
	}
}

func TestSDErrorOfOneInput(t *testing.T) {
	h := newRowMatrices(1, 1)[0]
	s := newLinearization(t, dist.Full, linalg.Diagonal([]float64{4}), newNoise(1), slices.Repeat([]*mat.Dense{h}, 50)...)
	// The variance of a sample variance is 2 (4 + 1)^2 / n.
	testutil.AssertClose(t, "se", computeSE(s)[1], math.Sqrt(2*25.0/50)/(2*2), 1e-12)
}

func TestManyInputsInTheFullFamily(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 3))
	s := newLinearization(t, dist.Full, linalg.Identity(200), newNoise(1), newRandomMatrix(r, 2, 200), newRandomMatrix(r, 2, 200), newRandomMatrix(r, 2, 200))
	sp := testutil.Must(s.ComputeSpectrum(serialPool, s.Problem.Factor))
	testutil.AssertClose(t, "margin", testutil.Must(sp.ComputeMargin(serialPool, DefaultC)), math.Sqrt(slices.Min(sp.snr)), 1e-12)
	if id := testutil.Must(s.Identify(serialPool, s.Problem.SD)); id.Rank != 6 || id.Covariance || sp.IsLowerBound() {
		t.Errorf("rank %d, covariance %v", id.Rank, id.Covariance)
	}
}

// computeSE returns the standard error of each of the problem's parameters.
func computeSE(s *Linearization) []float64 {
	layout := NewLayout(s.Problem, false)
	total := testutil.Must(testutil.Must(s.ComputeSpectrum(serialPool, s.Problem.Factor)).ComputeInformation(serialPool, layout, 0, len(s.Tangents)))
	parameterMap := testutil.Must(NewParameterMap(serialPool, s.Problem.ParameterizeIdentically(), layout))
	return testutil.Must(parameterMap.ComputePrecision(serialPool, total, float64(s.UnitCount()), s.EigenvalueTolerance(), false)).SE
}
