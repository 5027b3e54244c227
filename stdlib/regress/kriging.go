package regress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Matern is the Matérn correlation kernel as a script value, with the fields Nu and Length. It is immutable.
type Matern struct{ gp.Matern }

// NewMatern returns the kernel of smoothness nu > 0. length has one value, or one for each variable, or is nil to have
// them estimated. Tuo and Wu's gamma is 1 / (sqrt(2) length).
func NewMatern(nu float64, length []float64) (*Matern, error) {
	kernel, err := gp.NewMatern(nu, length)
	if err != nil {
		return nil, err
	}
	return &Matern{kernel}, nil
}

// Report formats the kernel as the call that creates it.
func (k *Matern) Report() *report.Report { return report.New(report.Neutral, "%v", k) }

// Trend is the form of a Gaussian process's prior mean, whose coefficients are estimated by generalized least squares.
type Trend string

// The trends of simple, ordinary and universal kriging.
const (
	ZeroTrend     Trend = "zero"
	ConstantTrend Trend = "constant"
	LinearTrend   Trend = "linear"
)

// KrigingOptions configures Krige. The zero value estimates every hyperparameter, with a prior mean of 0.
type KrigingOptions struct {
	stream.Settings
	// Kernel is matern(2.5) if nil. Its lengths are estimated if it has none.
	Kernel *Matern
	// Lambda is the nugget, the noise variance over the process variance. 0 interpolates, and nil estimates it.
	Lambda *float64
	Trend  Trend
	// Names and Output label the variables and the observations; by default they are x0, x1, ... and y.
	Names  []string
	Output string
}

// resolve fills in the defaults, and validates the options against the data.
func (o *KrigingOptions) resolve(x model.Block, y []float64) error {
	if len(x) == 0 || len(y) == 0 {
		return errors.New("x and y have no points; expected at least one")
	}
	if o.Kernel == nil {
		o.Kernel = &Matern{gp.DefaultMatern()}
	}
	if o.Names == nil {
		o.Names = model.NumberedNames("x", len(x))
	}
	o.Output, o.Trend = cmp.Or(o.Output, "y"), cmp.Or(o.Trend, ZeroTrend)
	switch {
	case o.Trend != ZeroTrend && o.Trend != ConstantTrend && o.Trend != LinearTrend:
		return fmt.Errorf(`trend is %q; expected "zero", "constant" or "linear"`, o.Trend)
	case len(x[0]) != len(y):
		return fmt.Errorf("y has %s; expected %d, one for each point", report.FormatCount(len(y), "value"), len(x[0]))
	}
	return cmp.Or(o.Kernel.Validate(len(x)), CheckLambda(o.Lambda), CheckPoints(x, o.Names), checkFinite(o.Output, y))
}

// Kriging is a Gaussian process with covariance Amplitude^2 K, conditioned on observations with noise of sd Noise.
type Kriging struct {
	// Norm2 is the squared native norm of the fitted function minus its trend: y' K^-1 y for an interpolant.
	Norm2     float64 `json:"norm2"`
	Amplitude float64 `json:"amplitude"`
	Noise     float64 `json:"noise"`
	// Lambda is (Noise / Amplitude)^2. If 0 was requested, it is the jitter that the Cholesky factorization needed.
	Lambda float64   `json:"lambda"`
	Length []float64 `json:"length"`
	Kernel *Matern   `json:"kernel"`
	// LogLik is the log likelihood, restricted if there is a trend.
	LogLik float64 `json:"loglik"`
	// Converged is false if the search for the lengths or lambda did not converge.
	Converged bool `json:"converged"`

	options KrigingOptions
	// x and y are the observations without exact duplicates, and indices maps each given observation to one of them.
	x       model.Block
	y       []float64
	indices []int
	// process is conditioned on (y - yOffset) / yScale.
	yOffset, yScale float64
	process         *gp.Process
}

// Krige conditions a Gaussian process on the observations y at the points x, and retains both. It costs n^3/3 operations
// and n^2 numbers of memory. The amplitude and any missing hyperparameters maximize the restricted likelihood.
func Krige(ctx context.Context, x model.Block, y []float64, options KrigingOptions) (*Kriging, error) {
	return krige(ctx, x, y, options, nil)
}

// Refit conditions on other observations, with the same lengths and lambda.
func (k *Kriging) Refit(ctx context.Context, x model.Block, y []float64) (*Kriging, error) {
	return krige(ctx, x, y, k.options, &gp.Hyperparameters{Kernel: k.Kernel.Matern, Lambda: k.Lambda, Converged: k.Converged})
}

// krige estimates the hyperparameters if they are nil.
func krige(ctx context.Context, x model.Block, y []float64, options KrigingOptions, hyperparameters *gp.Hyperparameters) (_ *Kriging, err error) {
	if err := options.resolve(x, y); err != nil {
		return nil, err
	}
	k := &Kriging{options: options, x: x, y: y, indices: make([]int, len(y))}
	k.removeDuplicates()
	if err := gp.CheckPointCount(len(k.y)); err != nil {
		return nil, err
	}
	if options.Trend != ZeroTrend {
		k.yOffset = k.y[0]
	}
	data := gp.Data{X: k.x, Y: make([]float64, len(k.y)), Trend: k.buildTrend(k.x)}
	vec.Sub(data.Y, k.y, []float64{k.yOffset})
	k.yScale = cmp.Or(vec.MaxAbs(data.Y), 1)
	vec.Div(data.Y, data.Y, []float64{k.yScale})
	if hyperparameters == nil {
		hyperparameters = &gp.Hyperparameters{}
		if *hyperparameters, err = gp.EstimateHyperparameters(ctx, options.Kernel.Matern, options.Lambda, data, options.Settings); err != nil {
			return nil, err
		}
	}
	k.Kernel, k.Length = &Matern{hyperparameters.Kernel}, hyperparameters.Kernel.Length
	k.Lambda, k.Converged = hyperparameters.Lambda, hyperparameters.Converged
	if err := k.conditionWithJitter(options.NewMeteredPool(ctx, "kriging"), data); err != nil {
		return nil, err
	}
	p := k.process
	k.Norm2 = max(0, p.QuadraticForm-k.Lambda*vec.Dot(p.Weights, p.Weights)) * k.yScale * k.yScale
	k.Amplitude = k.yScale * p.EstimateAmplitude()
	k.Noise, k.LogLik = k.Amplitude*math.Sqrt(k.Lambda), p.ComputeMaxLogLikelihood(k.yScale)
	return k, nil
}

// removeDuplicates keeps one observation at each point, if no positive lambda is given and all replicates agree to
// rounding error. They add no information, but would count as evidence for a small amplitude and a short length.
func (k *Kriging) removeDuplicates() {
	for i := range k.indices {
		k.indices[i] = i
	}
	if lambda := k.options.Lambda; lambda != nil && *lambda > 0 {
		return
	}
	rounded := model.NewBlock(len(k.x), len(k.y))
	for j, column := range k.x {
		minimum, resolution := slices.Min(column), cmp.Or(0x1p-44*computeRange(column), 1)
		for i, x := range column {
			rounded[j][i] = math.Round((x - minimum) / resolution)
		}
	}
	distinctRows, indices := rounded.Distinct(len(k.y))
	tolerance := 16 * num.Epsilon * vec.MaxAbs(k.y)
	for i, index := range indices {
		if math.Abs(k.y[i]-k.y[distinctRows[index]]) > tolerance {
			return
		}
	}
	k.x, k.y, k.indices = k.x.Gather(distinctRows), table.Gather(k.y, distinctRows), indices
}

// conditionWithJitter sets k.process. If the correlation matrix is numerically singular it adds jitter to k.Lambda, and
// returns an error if the mean then misses observations that it was asked to interpolate.
func (k *Kriging) conditionWithJitter(pool parallel.Pool, data gp.Data) (err error) {
	requested, jitter := k.Lambda, gp.MinNugget(len(data.Y))
	// Observations far from a prior mean of 0 give a huge amplitude, whose rounding error can exceed their range.
	yRange := cmp.Or(computeRange(data.Y), 1)
	for _, lambda := range []float64{requested, requested + jitter, requested + 100*jitter} {
		k.Lambda = lambda
		if k.process, err = gp.Condition(pool, k.Kernel.Matern, []float64{lambda}, data); errors.Is(err, linalg.ErrNotPositiveDefinite) {
			continue
		} else if err != nil {
			return err
		}
		// The mean misses an observation by the nugget times its weight.
		maxWeight := vec.MaxAbs(k.process.Weights)
		switch {
		case k.options.Lambda != nil:
			if max(lambda-requested, num.Epsilon)*maxWeight < min(1e-4, 1e-3*yRange) {
				return nil
			}
		case data.Trend == nil && yRange < 1e-3 && jitter*maxWeight > 1e-2*yRange:
			return fmt.Errorf(`the range of %s is %s of its distance from the prior mean of 0, and is lost in rounding error; give trend="constant"`,
				k.options.Output, report.FormatDigits(yRange, 2))
		default:
			return nil
		}
	}
	remedy := "omit lambda to estimate the noise"
	if yRange < 0.1 {
		remedy = `give trend="constant" for observations so far from 0, or ` + remedy
	}
	return fmt.Errorf("with lambda = %s, %v cannot interpolate the observations: some points coincide, or are too close "+
		"for so smooth a kernel; %s", report.FormatNumber(requested), k.Kernel, remedy)
}

// buildTrend returns the trend's columns at some points: 1, and then each variable's offset from the first observation.
func (k *Kriging) buildTrend(at model.Block) model.Block {
	if k.options.Trend == ZeroTrend {
		return nil
	}
	columnCount := 1
	if k.options.Trend == LinearTrend {
		columnCount += len(at)
	}
	trend := model.NewBlock(columnCount, len(at[0]))
	vec.Fill(trend[0], 1)
	for j, column := range trend[1:] {
		vec.Sub(column, at[j], k.x[j][:1])
	}
	return trend
}
