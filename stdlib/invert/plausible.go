package invert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// FittedLaw returns r.Law.
func (r *Result) FittedLaw() *dist.Law { return r.Law }

// PlausibleLaws draws n input distributions from the posterior, or from the estimate's sampling distribution.
func (r *Result) PlausibleLaws(ctx context.Context, n int, seed stream.Seed) ([]*dist.Law, error) {
	draw, err := r.newParameterSampler(seed)
	if err != nil {
		return nil, err
	}
	distributions := make([]*dist.Law, n)
	for i := range distributions {
		theta := draw(i)
		if shifts := r.modelError.shifts; shifts != nil {
			x := r.est.toVector(theta)
			vec.Add(x, x, shifts[i%len(shifts)])
			theta = r.est.fromVector(x)
		}
		theta = r.est.toOriginalBasis(theta)
		if distributions[i], err = r.est.DistributionAt(theta.means(), theta.computeCov()); cmp.Or(err, ctx.Err()) != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
	}
	return distributions, nil
}

// newParameterSampler returns a function that draws parameters from the posterior or the sampling distribution.
func (r *Result) newParameterSampler(seed stream.Seed) (func(i int) *parameters, error) {
	est, random := r.est, seed.Rand()
	if !r.Converged {
		return nil, fmt.Errorf("the fit has not converged (%s), so its error is not known; pass its field law to proceed regardless", r.Reason)
	}
	if r.sample != nil {
		first := random.IntN(len(r.sample.points))
		return func(i int) *parameters { return r.sample.selectDraw(est, first+i) }, nil
	}
	// A constraint is an assumption, so the sampling error is that of the unconstrained fit.
	unconstrained := r
	if r.fit.constrained {
		unconstrained = r.Free
	}
	root, center := unconstrained.fit.factorCovariance(), est.toVector(r.fit.theta)
	if root == nil {
		return nil, errors.New("the fit has no standard errors")
	}
	// An sd near 0 has little information, so its standard error is capped by its confidence interval.
	boundarySEs := make([]float64, len(center))
	for j, q := range est.quantities {
		if q.Kind != problem.SDParameter || est.basis != nil {
			continue
		}
		i, estimate := est.findParameterIndex(q), unconstrained.estimates[j]
		if e := est.covParameters[i-len(est.meanIndices)].factor[0]; e.row == q.Input {
			row, maxSE := root.RawRowView(i), (estimate.High-estimate.Value)/dist.Z95/math.Abs(e.weight)
			if se := math.Sqrt(vec.Dot(row, row)); se > maxSE {
				vec.Affine(row, row, maxSE/se, 0)
			}
			if estimate.IsAtBound {
				boundarySEs[i] = maxSE
			}
		}
	}
	return func(int) *parameters {
		z := make([]float64, len(center))
		for i := range z {
			z[i] = random.NormFloat64()
		}
		x, uniform := multiplyVector(root, z), random.Float64()
		for i, f := range unconstrained.dofs {
			x[i] *= f.sampleStudentScale(uniform)
		}
		for i, se := range boundarySEs {
			if se != 0 {
				x[i] = random.NormFloat64() * se
			}
		}
		vec.Add(x, x, center)
		return est.fromVector(x)
	}, nil
}
