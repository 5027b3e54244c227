package gaussian

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Options configures EM. The zero value is valid.
type Options struct {
	stream.Settings
	// Names labels the columns. If it is nil, the variables of the fitted distribution are positional.
	Names []string
}

// Estimate is the maximum-likelihood normal distribution of a table with missing values.
type Estimate struct {
	Mean []float64 `json:"mean"`
	SD   []float64 `json:"sd"`
	// Cov has the divisor n, and not n - 1.
	Cov *mat.SymDense `json:"cov"`
	Law *dist.Law     `json:"law"`
	// Filled is the table with each missing value imputed by its conditional mean.
	Filled     *table.Table `json:"filled"`
	LogLik     float64      `json:"loglik"`
	Iterations int          `json:"iterations"`
	Converged  bool         `json:"converged"`

	names          []string
	observedCounts []int // the number of observed values in each column
	logLikHistory  []float64
}

const maxIterations = 20000

// EM estimates a multivariate normal distribution by expectation-maximization (Dempster, Laird and Rubin, 1977) from
// columns in which NaN is missing at random, in any pattern. It has converged when the remaining change, extrapolated
// as a geometric series, is below 1e-10 standard deviations. It returns an error if the data cannot identify the
// covariance or the covariance becomes singular.
func EM(ctx context.Context, data model.Block, options Options) (*Estimate, error) {
	if len(data) == 0 || len(data[0]) == 0 {
		return nil, errors.New("the table is empty")
	}
	e := &Estimate{names: options.Names}
	if e.names == nil {
		e.names = model.NumberedNames("x", len(data))
	}
	if len(e.names) != len(data) {
		return nil, fmt.Errorf("there are %s for %s", report.FormatCount(len(e.names), "name"), report.FormatCount(len(data), "column"))
	}
	state, err := newEMState(options.NewPool(ctx), data, e.names)
	if err != nil {
		return nil, err
	}
	meter := options.NewMeter("EM", maxIterations)
	defer meter.Close()
	for previousChange := math.Inf(1); !e.Converged && e.Iterations < maxIterations; e.Iterations++ {
		logLik, change, err := state.iterate()
		if err != nil {
			return nil, err
		}
		e.Converged = change <= state.roundingError || change < 1e-10*(1-change/previousChange)
		e.logLikHistory, previousChange = append(e.logLikHistory, logLik), change
		meter.Add(1)
	}
	return e, e.setResults(state, data, options.Names != nil)
}

// emState is the state of the EM iteration. Its data are standardized and sorted by missingness pattern.
type emState struct {
	pool           parallel.Pool
	names          []string
	patterns       []pattern
	center, scale  []float64
	observedCounts []int
	// deviations holds the data minus the current mean, with one row per variable.
	deviations    *mat.Dense
	mean          []float64
	cov           *mat.SymDense
	roundingError float64 // the smallest change that is distinguishable from rounding error
}

func newEMState(pool parallel.Pool, data model.Block, names []string) (state *emState, err error) {
	state = &emState{pool: pool, names: names, mean: make([]float64, len(data))}
	if state.patterns, err = groupByPattern(data, names); err != nil {
		return nil, err
	}
	var order []int
	for _, pattern := range state.patterns {
		order = append(order, pattern.rows...)
	}
	if len(order) <= len(data) {
		return nil, fmt.Errorf("%s with values cannot identify the covariance of %s", report.FormatCount(len(order), "row"), report.FormatCount(len(data), "column"))
	}
	state.deviations = mat.NewDense(len(data), len(order), nil)
	for j, column := range data {
		values := slices.DeleteFunc(slices.Clone(column), math.IsNaN)
		if len(values) == 0 || slices.Min(values) == slices.Max(values) {
			return nil, fmt.Errorf("%s has no two values that differ, so its variance cannot be estimated; omit the column", names[j])
		}
		center, scale := stat.MeanStdDev(values, nil)
		if !(scale > 1e-150 && scale < 1e150) {
			return nil, fmt.Errorf("the variance of %s overflows or underflows a 64-bit float; rescale the column", names[j])
		}
		state.center, state.scale, state.observedCounts = append(state.center, center), append(state.scale, scale), append(state.observedCounts, len(values))
		vec.SubMul(state.deviations.RawRowView(j), table.Gather(column, order), []float64{center}, []float64{1 / scale})
	}
	// With symmetric data, zero correlation can be a saddle point of the likelihood and a fixed point of EM, so the
	// initial covariance has a random rank-one perturbation.
	perturbation := make([]float64, len(data))
	stream.Seed(0).Generator().Uniform(perturbation)
	state.cov = mat.NewSymDense(len(data), linalg.Identity(len(data)).RawMatrix().Data)
	state.cov.SymRankOne(state.cov, 0.01, mat.NewVecDense(len(perturbation), perturbation))
	return state, state.checkPairs()
}

// checkPairs rejects two variables that are never observed together: EM would return the initial value of their covariance.
func (state *emState) checkPairs() error {
	p := len(state.names)
	jointlyObserved := make([]bool, p*p)
	for _, pattern := range state.patterns {
		if err := state.pool.Context().Err(); err != nil || pattern.missing == nil {
			return err
		}
		for _, i := range pattern.observed {
			for _, j := range pattern.observed {
				jointlyObserved[i*p+j] = true
			}
		}
	}
	if index := slices.Index(jointlyObserved, false); index >= 0 {
		return fmt.Errorf("no row has both %s and %s, so the data cannot identify their covariance", state.names[index/p], state.names[index%p])
	}
	return nil
}

// computePrecision returns the inverse of the covariance and its Cholesky factor, and updates roundingError. It returns
// an error if the covariance is numerically singular.
func (state *emState) computePrecision() (precision *mat.SymDense, factor *mat.Dense, err error) {
	const singular = "the covariance is singular, so the likelihood has no maximum: %s is a linear function of the " +
		"others in the rows that have them all; omit a column, or add complete rows"
	precision, factor, err = invertPositiveDefinite(state.pool, state.cov)
	if errors.Is(err, linalg.ErrNotPositiveDefinite) {
		return nil, nil, fmt.Errorf(singular, "one column")
	} else if err != nil {
		return nil, nil, err
	}
	state.roundingError = 0
	for j, name := range state.names {
		inflation := state.cov.At(j, j) / (factor.At(j, j) * factor.At(j, j))
		if inflation > 1e11 {
			return nil, nil, fmt.Errorf(singular, name)
		}
		state.roundingError += 1e-14 * inflation
	}
	return precision, factor, nil
}

// iterate performs one E step and one M step. It returns the log-likelihood before the update, and the largest
// parameter change in units of the conditional standard deviations.
func (state *emState) iterate() (logLik, change float64, err error) {
	precision, factor, err := state.computePrecision()
	if err != nil {
		return 0, 0, err
	}
	p, rows := state.deviations.Dims()
	n, conditionalCov := float64(rows), mat.NewDense(p, p, nil)
	logDet, err := state.imputeMissing(precision, conditionalCov)
	if err != nil {
		return 0, 0, err
	}
	shift := make([]float64, p)
	for j := range shift {
		row := state.deviations.RawRowView(j)
		shift[j] = vec.Sum(row) / n
		vec.Sub(row, row, shift[j:j+1])
	}
	scatter, err := linalg.Mul(state.pool, state.deviations, state.deviations.T())
	if err != nil {
		return 0, 0, err
	}
	// With missing values at their conditional means, a row's quadratic form equals that of its observed values alone.
	logLik = -(logDet + n*linalg.LogDet(factor)) / 2
	for i := range p {
		logLik -= float64(state.observedCounts[i]) * (num.LogSqrtTwoPi + math.Log(state.scale[i]))
		for j := range p {
			logLik -= precision.At(i, j) * (scatter.At(i, j) + n*shift[i]*shift[j]) / 2
		}
		for j := range i + 1 {
			// Scaling by the conditional sds keeps a covariance that is tending to singular from appearing converged.
			next := (scatter.At(i, j) + conditionalCov.At(i, j)) / n
			change = max(change, math.Abs(next-state.cov.At(i, j))*math.Sqrt(precision.At(i, i)*precision.At(j, j)))
			state.cov.SetSym(i, j, next)
		}
		state.mean[i] += shift[i]
		change = max(change, math.Abs(shift[i])*math.Sqrt(precision.At(i, i)))
	}
	return logLik, change, nil
}

// imputeMissing is the E step: it sets each missing value to its conditional mean, and adds the conditional covariances
// to conditionalCov. Each pattern costs one factorization of precision[missing, missing]; logDet is the sum over rows
// of those submatrices' log determinants.
func (state *emState) imputeMissing(precision *mat.SymDense, conditionalCov *mat.Dense) (logDet float64, err error) {
	offset := 0
	for _, pattern := range state.patterns {
		count := len(pattern.rows)
		patternColumn := func(j int) []float64 { return state.deviations.RawRowView(j)[offset : offset+count] }
		if pattern.missing != nil {
			var submatrix mat.SymDense
			submatrix.SubsetSym(precision, pattern.missing)
			cov, factor, err := invertPositiveDefinite(state.pool, &submatrix)
			if err != nil {
				return 0, err
			}
			logDet += float64(count) * linalg.LogDet(factor)
			for a, i := range pattern.missing {
				clear(patternColumn(i))
				for _, k := range pattern.observed {
					var coefficient float64
					for b, j := range pattern.missing {
						coefficient -= cov.At(a, b) * precision.At(j, k)
					}
					vec.Axpy(patternColumn(i), coefficient, patternColumn(k))
				}
				for b, j := range pattern.missing {
					conditionalCov.Set(i, j, conditionalCov.At(i, j)+float64(count)*cov.At(a, b))
				}
			}
		}
		offset += count
	}
	return logDet, state.pool.Context().Err()
}

// setResults converts the final state to the units of data, and fills the exported fields.
func (e *Estimate) setResults(state *emState, data model.Block, named bool) (err error) {
	if _, _, err := state.computePrecision(); err != nil {
		return err
	}
	p := len(data)
	e.observedCounts, e.LogLik, e.Cov = state.observedCounts, e.logLikHistory[len(e.logLikHistory)-1], mat.NewSymDense(p, nil)
	columns := make([]table.Column, p)
	for j, column := range data {
		for i := range j + 1 {
			e.Cov.SetSym(i, j, state.cov.At(i, j)*state.scale[i]*state.scale[j])
		}
		e.Mean, e.SD = append(e.Mean, state.center[j]+state.scale[j]*state.mean[j]), append(e.SD, math.Sqrt(e.Cov.At(j, j)))
		filled, deviations := slices.Repeat(e.Mean[j:], len(column)), state.deviations.RawRowView(j)
		for _, pattern := range state.patterns {
			for a, i := range pattern.rows {
				if filled[i] += state.scale[j] * deviations[a]; !math.IsNaN(column[i]) {
					filled[i] = column[i]
				}
			}
			deviations = deviations[len(pattern.rows):]
		}
		columns[j] = table.Column{Name: e.names[j], Numbers: filled}
	}
	if e.Filled, err = table.New(columns...); err != nil {
		return err
	}
	if e.Law, err = dist.Gaussian(state.pool, e.Mean, e.Cov); err != nil || !named {
		return err
	}
	e.Law, err = e.Law.Arrange(state.pool, model.Signature{Inputs: e.names})
	return err
}

// Report tabulates each column's mean, standard deviation and correlations.
func (e *Estimate) Report() *report.Report {
	r := report.New(report.Neutral, "normal distribution of %s, from %s by EM", report.FormatCount(len(e.names), "column"), report.FormatCount(e.Filled.Len(), "row"))
	if !e.Converged {
		r.Title, r.Tone = "not converged: the "+r.Title+" reached the iteration limit", report.Bad
	}
	shown := e.names[:min(len(e.names), 8)]
	header := []string{"column", "missing", "mean", "sd"}
	for _, name := range shown {
		header = append(header, "cor "+name)
	}
	summary := r.AddTable(header...)
	for i, name := range e.names {
		cells := []string{name, fmt.Sprint(e.Filled.Len() - e.observedCounts[i]), report.FormatDigits(e.Mean[i], 6), report.FormatNumber(e.SD[i])}
		for j := range shown {
			cells = append(cells, fmt.Sprintf("%.3f", e.Cov.At(i, j)/e.SD[i]/e.SD[j]))
		}
		summary.AddRow(cells...)
	}
	r.AddParagraphf("The log likelihood is %s after %s. Values are assumed to be missing at random.", report.FormatDigits(e.LogLik, 7), report.FormatCount(e.Iterations, "iteration"))
	return r
}

// Figures plots the log-likelihood against the iteration.
func (e *Estimate) Figures(context.Context) ([]report.Figure, error) {
	history := report.Series{Style: report.Line, X: num.Arange(len(e.logLikHistory)), Y: e.logLikHistory}
	return []report.Figure{{Title: "EM", XLabel: "iteration", YLabel: "log likelihood", Series: []report.Series{history}}}, nil
}
