package regress

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/model"
)

// maxScreeningRows is the size of the subsample on which the starts for alternative minima are screened, for a table of
// more than twice as many rows.
const maxScreeningRows = 250

// estimateParameters minimizes the residuals from the start, and again from any significantly better minimum.
func (f *Fitted) estimateParameters(ctx context.Context, w *weightedResiduals) (*optimize.RegressionEstimate, error) {
	regression := w.newRegression(f.Names, f.options)
	estimate, err := regression.Estimate(ctx, f.options.Start, f.isStartGuessed)
	if err == nil && f.upweightSmallOutputs(w, linalg.Norm(estimate.Residuals), regression.ObservationNorm) {
		estimate, err = regression.Estimate(ctx, f.options.Start, f.isStartGuessed)
	}
	if errors.Is(err, optimize.ErrInfeasibleStart) {
		return nil, fmt.Errorf("cannot begin: %w; try another start=", w.findFirstFailure(f.model, f.covariates, f.options.Start, f.freeIndices))
	} else if err != nil {
		return nil, err
	}
	if estimate.IdentifiabilityError != nil {
		return nil, estimate.IdentifiabilityError
	}
	f.Iterations, f.isRestarted = estimate.Iterations, estimate.IsRestarted
	// If the refits do not end, or one is not identifiable, the report names the better minimum that remains.
	_, err = optimize.RefitFromBetterMinima(func(start []float64) (_ []optimize.AlternativeMinimum, err error) {
		if start != nil {
			refitted, err := regression.Estimate(ctx, start, false)
			if err != nil || refitted.IdentifiabilityError != nil {
				return nil, err
			}
			estimate, f.Iterations, f.hasLeftLocalMinimum = refitted, f.Iterations+refitted.Iterations, true
		}
		f.alternatives, err = f.findAlternativeMinima(ctx, w, regression, estimate)
		return f.alternatives, err
	})
	return estimate, err
}

// findAlternativeMinima returns the other local minima that fit nearly as well as estimate, or better.
func (f *Fitted) findAlternativeMinima(ctx context.Context, w *weightedResiduals, regression optimize.Regression, estimate *optimize.RegressionEstimate) ([]optimize.AlternativeMinimum, error) {
	// Far from its training points, an emulator has minima that its simulator lacks.
	if model.IsApproximate(f.model) {
		return nil, nil
	}
	search, degreesOfFreedom := optimize.AlternativeSearch{Variance: 1, ScanCenters: f.options.Start}, float64(f.observationCount-len(f.freeIndices))
	if f.options.SD == nil {
		search.Variance = estimate.RSS / max(1, degreesOfFreedom)
	}
	// A difference within the numerical error of the RSS is never significant.
	resolution := regression.EstimateResolution()
	search.Variance = max(search.Variance, resolution*(resolution+2*math.Sqrt(estimate.RSS)))
	if w.rowCount > 2*maxScreeningRows {
		search.Subsample = new(w.sampleRows(maxScreeningRows).newRegression(f.Names, f.options))
	}
	alternatives, err := regression.FindAlternativeMinima(ctx, estimate.X, search)
	for i := 0; i < len(alternatives) && f.options.SD == nil && degreesOfFreedom > 0; i++ {
		// With the variance estimated at each minimum, the likelihood-ratio statistic is dof ln(RSS ratio).
		excess := &alternatives[i].ExcessChiSquare
		*excess = degreesOfFreedom * math.Log1p(max(-1, *excess/degreesOfFreedom))
	}
	return alternatives, err
}
