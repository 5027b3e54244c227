package information

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// Conditions are the tests of Blazere and Bousquet, by their equation numbers. One whose premises fail is false.
type Conditions struct {
	// Apply is the premise of them all: there is one H, and its rank is the number of observations.
	Apply bool `json:"apply"`
	Eq11  bool `json:"eq11"`
	Eq12  bool `json:"eq12"`
	Eq13  bool `json:"eq13"`
	Eq14  bool `json:"eq14"`
	Eq17  bool `json:"eq17"`
	Eq18  bool `json:"eq18"`
	Eq19  bool `json:"eq19"`
	Eq20  bool `json:"eq20"`
	// Eq22 and Eq23 are the paper's names for (18) and (19) on a linearised model.
	Eq22 bool `json:"eq22"`
	Eq23 bool `json:"eq23"`
	// Commute, White and Equal are the premises of (11), (12) and (13): H Gamma H' commutes with Sigma, Sigma is a
	// multiple of I, and so is H Gamma H' besides.
	Commute, White, Equal bool
}

// EvaluateConditions evaluates the paper's tests for the constant c.
func (sp *Spectrum) EvaluateConditions(pool parallel.Pool, c float64) (Conditions, error) {
	tangent, q := &sp.linearization.Tangents[0], len(sp.snr)
	if sp.unitCount() > 1 || q != len(tangent.Observations) {
		return Conditions{}, nil
	}
	above := func(x float64) bool { return x > 1+2e-12 }
	b, sum := math.Sqrt(c)-1, 0.0
	for _, s := range sp.snr {
		sum += s / (1 + s) * s / (1 + s)
	}
	k := Conditions{Apply: true, Eq17: above(c * sum / float64(q)), Eq18: above(b * sp.snr[q-1]), Eq19: above(b * sp.snr[0])}
	k.White = sp.linearization.Problem.ObservationModels.Correlation == nil && slices.Min(tangent.W.SD) == slices.Max(tangent.W.SD)
	k.Commute, k.Equal = k.White || sp.covariancesCommute(tangent), k.White && sp.snr[0] <= sp.snr[q-1]*(1+1e-9)
	k.Eq11, k.Eq12, k.Eq13, k.Eq22, k.Eq23 = k.Commute && k.Eq17, k.White && k.Eq17, k.Equal && k.Eq18, k.Eq18, k.Eq19
	if !k.Eq18 { // (14) and (20) each imply it
		return k, nil
	}
	signal, noise, err := sp.computeExtremeEigenvalues(pool, tangent, k.White)
	if err != nil {
		return k, err
	}
	k.Eq14 = above((math.Sqrt(c) - signal[0]/signal[1]) * signal[1] / noise)
	weakest, err := sp.computeIsotropicMinSNR(pool)
	k.Eq20 = above(b * weakest)
	return k, err
}

// multiplySignalCovariance sets product to H Gamma H' x, and returns it. work must have length 2 len(Mean).
func (sp *Spectrum) multiplySignalCovariance(tangent *problem.Linearization, product, x, work []float64) []float64 {
	n := len(sp.linearization.Mean)
	random, back, z := sp.linearization.Problem.Random, work[:n], work[n:n+sp.p]
	clear(work)
	for i, weight := range x {
		vec.RowAxpy(back, weight, tangent.H.RawRowView(i))
	}
	for j, input := range random {
		vec.RowAxpy(z, back[input], sp.factor.RawRowView(j))
	}
	clear(back)
	for j, input := range random {
		back[input] = vec.RowDot(z, sp.factor.RawRowView(j))
	}
	for i := range product {
		product[i] = vec.RowDot(back, tangent.H.RawRowView(i))
	}
	return product
}

// covariancesCommute compares both products of H Gamma H' and Sigma on one generic vector, without forming them.
func (sp *Spectrum) covariancesCommute(tangent *problem.Linearization) bool {
	p, q := sp.linearization.Problem, len(tangent.Observations)
	all := make([]float64, 4*q+2*len(p.Mean))
	x, half, one, other, work := all[:q], all[q:2*q], all[2*q:3*q], all[3*q:4*q], all[4*q:]
	for i := range x {
		x[i] = math.Sin(float64(i*i + 1))
	}
	tangent.W.MultiplyCovariance(half, x)
	sp.multiplySignalCovariance(tangent, one, half, work)
	tangent.W.MultiplyCovariance(other, sp.multiplySignalCovariance(tangent, half, x, work))
	return floats.Distance(one, other, 2) <= 1e-10*floats.Norm(one, 2)
}

// computeExtremeEigenvalues returns the largest and least eigenvalues of H Gamma H', and the largest of Sigma.
func (sp *Spectrum) computeExtremeEigenvalues(pool parallel.Pool, tangent *problem.Linearization, white bool) (signal [2]float64, noise float64, err error) {
	p, q := sp.linearization.Problem, len(sp.snr)
	if noise = math.Pow(slices.Max(tangent.W.SD), 2); white {
		return [2]float64{sp.snr[0] * noise, sp.snr[q-1] * noise}, noise, nil
	}
	all := make([]float64, q*q+q+2*len(p.Mean))
	whole, x, work := all[:q*q], all[q*q:q*q+q], all[q*q+q:]
	eigenvalues := func(times func(product []float64)) ([]float64, error) {
		for i := range x {
			x[i] = 1
			times(whole[i*q : (i+1)*q])
			x[i] = 0
		}
		return SingularValues(pool, whole, q)
	}
	values, err := eigenvalues(func(product []float64) { sp.multiplySignalCovariance(tangent, product, x, work) })
	if err != nil {
		return signal, 0, err
	}
	if signal = [2]float64{values[0], values[q-1]}; p.ObservationModels.Correlation != nil {
		if values, err = eigenvalues(func(product []float64) { tangent.W.MultiplyCovariance(product, x) }); err == nil {
			noise = values[0]
		}
	}
	return signal, noise, err
}

// computeIsotropicMinSNR returns the least signal-to-noise ratio if Gamma were its least eigenvalue times I.
func (sp *Spectrum) computeIsotropicMinSNR(pool parallel.Pool) (float64, error) {
	p, q := sp.linearization.Problem, len(sp.snr)
	if isDiagonal(sp.factor) && sp.factor.Trace() == float64(sp.p)*mat.Max(sp.factor) {
		return sp.snr[q-1], nil
	}
	sd, err := computeMinEigenvalue(pool, slices.Clone(flatten(sp.factor)), sp.p)
	if err != nil {
		return 0, err
	}
	a := make([]float64, 0, q*sp.p)
	for row := range slices.Chunk(sp.linearization.rows, len(p.Mean)) {
		for _, input := range p.Random {
			a = append(a, sd*row[input])
		}
	}
	values, err := SingularValues(pool, a, sp.p)
	if err != nil {
		return 0, err
	}
	return values[q-1] * values[q-1], nil
}
