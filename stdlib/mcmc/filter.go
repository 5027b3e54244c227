package mcmc

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// FilterOptions tunes Filter. The zero value works.
type FilterOptions struct {
	stream.Settings
	// N is the number of particles, 10,000 if 0.
	N int
}

// Track is the distribution of the state at each time, given the observations so far.
type Track struct {
	Names []string `json:"names"`
	// Mean and SD have a row for each time and a column for each state.
	Mean *mat.Dense `json:"mean"`
	SD   *mat.Dense `json:"sd"`
	// ESS is the effective number of particles at each time.
	ESS    []float64 `json:"ess"`
	LogLik float64   `json:"loglik"`
	// Converged is false if at some time the weight rested on so few particles that the track may have been lost.
	Converged bool `json:"converged"`
	// Failed counts the model evaluations that failed. Their particles were dropped.
	Failed int `json:"failed"`

	particles int
	reason    string
}

// minFilterESS is the effective number of particles at one time, below which a filter may have lost the track.
const minFilterESS = 20

// Filter is the bootstrap particle filter (Gordon, Salmond and Smith, 1993). At each time it propagates the particles
// and weights them by the likelihood, and it resamples when the ESS falls below N/2. Its state takes O(N) memory.
func Filter(ctx context.Context, system System, options FilterOptions) (*Track, error) {
	f := &filter{System: system, pool: options.NewPool(ctx), n: cmp.Or(options.N, 10000)}
	if err := f.validate(); err != nil {
		return nil, err
	}
	times, p := len(f.Observations[0]), f.Initial.Dim()
	r := &Track{Names: f.Initial.Names(), Mean: mat.NewDense(times, p, nil), SD: mat.NewDense(times, p, nil), particles: f.n}
	meter := options.NewMeter("filtering", times)
	defer meter.Close()
	f.state, f.moved, f.weights = model.NewBlock(p, f.n), model.NewBlock(p, f.n), slices.Repeat([]float64{1 / float64(f.n)}, f.n)
	f.workers, f.chosen = make([]*filterWorker, f.pool.WorkerCount()), make([]int, f.n)
	f.Initial.Draw(options.Seed.Split(-1).Generator(), f.state)
	families := newAncestry(f.n, p, f.Process)
	for time := range times {
		failures, err := f.advance(time, options.Seed.Split(time))
		if err = cmp.Or(err, failures.Err(false)); err != nil {
			return nil, fmt.Errorf("at the observation of index %d: %w", time, err)
		}
		if r.LogLik += normalizeLogWeights(f.weights); !num.IsFinite(r.LogLik) {
			return nil, fmt.Errorf("no particle can explain the observation at index %d", time)
		}
		mean, sd := f.estimateMoments()
		r.Mean.SetRow(time, mean)
		r.SD.SetRow(time, sd)
		ess := 1 / vec.Dot(f.weights, f.weights)
		r.ESS, r.Failed = append(r.ESS, ess), r.Failed+failures.Failed
		if ess < minFilterESS && r.reason == "" {
			r.reason = fmt.Sprintf("at index %d the weight rests on %s of them; ask for more, or allow more noise", time, report.FormatDigits(ess, 2))
		}
		if f.state, f.moved = f.moved, f.state; ess < float64(f.n)/2 {
			slow := families.findDegenerateState(time, f.state, sd)
			f.resample(options.Seed.Split(time).Split(-1))
			if f.chosen = families.recordParents(time, f.chosen, slow < 0); slow >= 0 && r.reason == "" && families.countEffectiveFamilies() < minFilterESS {
				r.reason = fmt.Sprintf("by index %d, %s has come down to a few values; ask for more particles, or give it more process noise", time, r.Names[slow])
			}
		}
		meter.Add(1)
	}
	r.Converged = r.reason == ""
	return r, nil
}

type filter struct {
	System
	observationModel                  observation.RowModel
	pool                              parallel.Pool
	n                                 int
	stepCovariates, observeCovariates model.Block // the covariates
	state, moved                      model.Block
	weights                           []float64
	chosen                            []int
	workers                           []*filterWorker
}

// filterWorker is one worker's scratch space.
type filterWorker struct {
	step, observe         model.Evaluator
	generator             vec.Generator
	processNoise, outputs model.Block
	workspace             observation.Workspace
}

// advance moves the particles from state to moved, and leaves their log weights.
func (f *filter) advance(time int, seed stream.Seed) (failures model.FailureCounter, err error) {
	var observedOutputs []int
	var y []float64
	for k, column := range f.Observations {
		if !math.IsNaN(column[time]) {
			observedOutputs, y = append(observedOutputs, k), append(y, column[time])
		}
	}
	likelihood, err := f.observationModel.BindRow(f.pool, time, observedOutputs, y)
	if err != nil {
		return failures, err
	}
	const perTask = 4 * model.BlockSize
	failureCounters := make([]model.FailureCounter, (f.n+perTask-1)/perTask)
	err = f.pool.ForEach(len(failureCounters), func(worker, task int) error {
		if f.workers[worker] == nil {
			f.workers[worker] = &filterWorker{
				step: f.Step.NewEvaluator(), observe: f.Observe.NewEvaluator(),
				processNoise: model.NewBlock(len(f.state), perTask), outputs: model.NewBlock(len(f.Observations), perTask),
			}
		}
		m, lo, hi := f.workers[worker], task*perTask, min(f.n, (task+1)*perTask)
		m.generator.Seed(uint64(seed.Split(task)))
		return f.propagateBlock(m, time, lo, hi, observedOutputs, likelihood, &failureCounters[task])
	})
	for _, failureCounter := range failureCounters {
		failures.Merge(failureCounter)
	}
	return failures, err
}

func (f *filter) propagateBlock(m *filterWorker, time, lo, hi int, observedOutputs []int, addLogLikelihood observation.RowLikelihood, failureCounter *model.FailureCounter) error {
	ctx, from, to, weights := f.pool.Context(), f.state.Slice(lo, hi), f.moved.Slice(lo, hi), f.weights[lo:hi]
	for _, block := range []model.Block{m.processNoise, m.outputs} {
		block.Resize(hi - lo)
	}
	d := f.stepCovariates.Slice(time, time+1)
	if err := m.step.Eval(ctx, from, d, to); err != nil {
		return err
	}
	vec.Log(weights, weights)
	if failureCounter.AddBlock(f.Step, m.step, from, d, to) > 0 {
		for i := range weights {
			if !to.FiniteAt(i) {
				for j := range to {
					weights[i], to[j][i] = logZero(), from[j][i]
				}
			}
		}
	}
	if f.Process != nil {
		f.Process.Draw(&m.generator, m.processNoise)
		for j, column := range to {
			vec.Add(column, column, m.processNoise[j])
		}
	}
	if len(observedOutputs) == 0 {
		return nil
	}
	d = f.observeCovariates.Slice(time, time+1)
	if err := m.observe.Eval(ctx, to, d, m.outputs); err != nil {
		return err
	}
	predicted := model.Block(table.Gather(m.outputs, observedOutputs))
	failed := failureCounter.AddBlock(f.Observe, m.observe, to, d, predicted)
	if err := addLogLikelihood(ctx, weights, predicted, &m.workspace); err != nil {
		return err
	}
	for i := 0; i < len(weights) && failed > 0; i++ {
		if math.IsNaN(weights[i]) || !predicted.FiniteAt(i) {
			weights[i] = logZero()
		}
	}
	return nil
}

// estimateMoments returns the weighted mean and sd of the moved particles. It writes over those that they came from.
func (f *filter) estimateMoments() (mean, sd []float64) {
	for j, column := range f.moved {
		buffer := f.state[j]
		vec.Affine(buffer, column, 1, -column[0])
		mean = append(mean, column[0]+vec.Dot(buffer, f.weights))
		vec.Affine(buffer, column, 1, -mean[j])
		vec.Mul(buffer, buffer, buffer)
		sd = append(sd, math.Sqrt(vec.Dot(buffer, f.weights)))
	}
	return mean, sd
}

func (f *filter) resample(seed stream.Seed) {
	resampleSystematic(f.chosen, f.weights, seed.Rand().Float64()*(1-1e-9)+1e-9)
	for j, column := range f.state {
		for i, parent := range f.chosen {
			f.moved[j][i] = column[parent]
		}
	}
	f.state, f.moved = f.moved, f.state
	vec.Fill(f.weights, 1/float64(f.n))
}

// Report gives the last state and the log likelihood.
func (r *Track) Report() *report.Report {
	times := len(r.ESS)
	page := report.New(report.Good, "Particle filter: %s over %s.", report.FormatCount(r.particles, "particle"), report.FormatCount(times, "time"))
	if !r.Converged {
		page = report.New(report.Bad, "The %d particles may have lost the track: %s.", r.particles, r.reason)
	}
	page.AddParagraphf("At the last time:")
	page.Add(buildMomentTable(r.Names, r.Mean.RawRowView(times-1), r.SD.RawRowView(times-1)))
	page.AddParagraphf("Log likelihood %s; at least %.0f effective particles throughout.", report.FormatDigits(r.LogLik, 6), math.Floor(slices.Min(r.ESS)))
	if r.Failed > 0 {
		page.AddParagraphf("Model evaluations that failed, whose particles were dropped: %d.", r.Failed)
	}
	return page
}

// Figures draws each of the first states over time, within two sd, and then the effective number of particles.
func (r *Track) Figures(context.Context) (figures []report.Figure, _ error) {
	times := num.Arange(len(r.ESS))
	for j, name := range r.Names[:min(len(r.Names), maxPlotted)] {
		mean, sd := mat.Col(nil, j, r.Mean), mat.Col(nil, j, r.SD)
		low, high := slices.Clone(mean), slices.Clone(mean)
		vec.Axpy(low, -2, sd)
		vec.Axpy(high, 2, sd)
		figures = append(figures, report.Figure{Title: "Filtered " + name, XLabel: "time", YLabel: name, Series: []report.Series{
			{Name: "within 2 sd", Style: report.Band, X: times, Low: low, High: high}, {Name: "mean", X: times, Y: mean},
		}})
	}
	return append(figures, report.Figure{Title: "Effective particles", XLabel: "time", YLabel: "ess", LogY: true, Series: []report.Series{{X: times, Y: r.ESS}}}), nil
}
