// Package calibrate estimates a simulator's fixed parameters from observations, y = g(theta, d) + discrepancy(d) + noise,
// and predicts new observations.
//
// The discrepancy, if there is one, is a Gaussian process with a Matern kernel, independent from one output to
// another (Kennedy and O'Hagan, 2001).
package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Method selects the estimator.
type Method string

// The methods.
const (
	// Bayes samples the posterior of the parameters, with any discrepancy integrated out.
	Bayes Method = "bayes"
	// ML maximizes the likelihood of the parameters and the noise, without a discrepancy.
	ML Method = "ml"
	// KOH minimizes the squared residuals plus lambda times the discrepancy's squared native norm: the limit of Kennedy
	// and O'Hagan's method that Tuo and Wu analyze. It predicts well, but its parameters depend on the kernel.
	KOH Method = "koh"
	// L2 kriges the observations, and minimizes the L2 distance from the simulator to that mean over the bounding box of
	// the covariates.
	L2 Method = "l2"
)

// Options configures Calibrate. It needs a Prior or a Start.
type Options struct {
	stream.Settings
	// Method is Bayes if empty.
	Method Method
	// Prior is matched to the model's inputs by name. A fixed point excludes an input, and an unknown one gives it a
	// flat prior. The other methods use it only for bounds and starts.
	Prior *dist.Law
	// Start has a value for each input. Without a Prior, the prior is flat.
	Start []float64
	// Lo and Hi bound the inputs. Each is nil, or has one value for all inputs, or one for each.
	Lo, Hi []float64
	// ObservationColumns names the columns that hold the outputs, if they do not have the outputs' names.
	ObservationColumns []string
	// Noise is estimated, for each output, if it is the zero value or is marked so.
	Noise problem.Noise
	// Group names the column that separates the series of correlated noise. Without it, all rows are one series.
	Group string
	// OutputColumn, CensoredBelow and CensoredAbove are those of problem.Spec.
	OutputColumn                 string
	CensoredBelow, CensoredAbove []problem.Limit
	// Discrepancy is the kernel of the discrepancy, whose lengths are estimated if it has none. KOH and L2 take matern(2.5) if it is nil.
	Discrepancy *regress.Matern
	// Lambda is the noise's variance over the discrepancy's. It is estimated if nil.
	Lambda *float64
	// Chains, Draws and Warmup are those of mcmc.Options.
	Chains, Draws, Warmup int
	// DropFailed accepts a posterior that is truncated where the simulator fails.
	DropFailed bool
}

// Calibrate estimates the inputs of g from the observations in data, of which any may be missing. Parameters with a flat
// prior that the data cannot identify are an error that names them.
//
// Noise that is not given has the prior 1/sd under Bayes, and is integrated out. The parameters of any other noise
// model are sampled, under the priors of observation.Parameter. The kernel's lengths and lambda
// maximize the likelihood with the parameters integrated out, and are then held fixed.
// An evaluation of the posterior is linear in the number of rows, or quadratic with a discrepancy.
func Calibrate(ctx context.Context, g model.Model, data *table.Table, options Options) (*Result, error) {
	given := options
	if err := options.resolve(g, data); err != nil {
		return nil, err
	}
	c, err := newCalibrator(ctx, g, data, options)
	if err != nil {
		return nil, err
	}
	if c.exceedsBudget() {
		return c.calibrateOnEmulator(ctx, given)
	}
	if c.Discrepancy == nil && model.IsApproximate(g) {
		if err := c.fitModelError(ctx); err != nil {
			return nil, err
		}
	}
	r := &Result{Method: c.Method, Names: c.names, calibrator: c}
	switch c.Method {
	case Bayes:
		err = r.samplePosterior(ctx)
	case ML:
		err = r.estimateML(ctx)
	case KOH:
		err = r.estimateKOH(ctx)
	case L2:
		err = r.estimateL2(ctx)
	}
	if err != nil {
		return nil, err
	}
	return r, r.summarize(ctx)
}

// resolve fills in the defaults, and validates the options against each other and the model.
func (o *Options) resolve(g model.Model, data *table.Table) error {
	if o.Method = cmp.Or(o.Method, Bayes); !slices.Contains([]Method{Bayes, ML, KOH, L2}, o.Method) {
		return fmt.Errorf(`method is %q; expected "bayes", "ml", "koh" or "l2"`, o.Method)
	}
	if o.Discrepancy == nil && (o.Method == KOH || o.Method == L2) {
		o.Discrepancy = &regress.Matern{Matern: gp.DefaultMatern()}
	}
	if reflect.ValueOf(o.Noise.WithKnownParameters()).IsZero() {
		o.Noise = problem.Noise{SD: []float64{1}, Estimated: true}
	}
	switch {
	case g == nil || data.Len() == 0:
		return errors.New("data has no rows")
	case o.Prior == nil && o.Start == nil:
		return errors.New("give the parameters a prior=, or a start= for a flat prior")
	case o.Method != Bayes && (o.Chains != 0 || o.Draws != 0 || o.Warmup != 0):
		return fmt.Errorf(`method %q does not sample; chains, draws and warmup are for "bayes"`, o.Method)
	case o.Discrepancy != nil && o.Method == ML:
		return errors.New(`method "ml" takes no discrepancy; use "koh" or "bayes"`)
	case o.Discrepancy == nil && o.Lambda != nil:
		return errors.New("lambda needs a discrepancy, as in discrepancy=matern(2.5)")
	case o.Discrepancy == nil:
		return nil
	case len(g.Signature().Covariates) == 0:
		return fmt.Errorf("a discrepancy is a function of the covariates, and %s has none", g.Signature().Name)
	}
	return cmp.Or(regress.CheckLambda(o.Lambda), o.Discrepancy.Validate(len(g.Signature().Covariates)))
}
