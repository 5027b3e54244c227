package invert

import (
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
)

// predecessors describes noise that is a Markov chain over one output's rows of a batch. Each observation, given its
// predecessor's error, is Gaussian, so whitening is bidiagonal. Both fields are nil if the output's errors are independent.
type predecessors struct {
	// rows has the batch row of each observation's predecessor, or its own if it has none; gaps is then +Inf.
	rows []int
	gaps []float64
}

func (b *batch) isSerial(k int) bool { return b.predecessors != nil && b.predecessors[k].rows != nil }

// findPredecessors returns the predecessors of each output in b.
func (est *estimator) findPredecessors(b *batch, serial *observation.Serial) ([]predecessors, error) {
	all, first := make([]predecessors, est.q), 0
	for lane := range b.laneCount() {
		unit := est.Units[b.first+lane%b.units]
		previous, gaps := serial.FindPredecessors(unit.Observations)
		findBatchRow := func(i int) int {
			index, _ := slices.BinarySearch(unit.Rows, unit.Observations[i].Row)
			return first + index
		}
		for i, o := range unit.Observations {
			if previous[i] < 0 {
				continue
			}
			if est.ModelErrorSD(o) > 0 {
				return nil, errors.New("correlated noise cannot be combined with a model that has an error of its own, such as an emulator")
			}
			if all[o.Output].rows == nil {
				all[o.Output] = predecessors{listIndices(b.rows), slices.Repeat([]float64{math.Inf(1)}, b.rows)}
			}
			all[o.Output].rows[findBatchRow(i)], all[o.Output].gaps[findBatchRow(i)] = findBatchRow(previous[i]), gaps[i]
		}
		first += len(unit.Rows)
	}
	return all, nil
}

// computeSerialCoefficients sets regression to the coefficient of each error of output k on its predecessor's, and weight
// to the reciprocal sd of the remainder, which is 0 for a missing observation. It returns the marginal sds.
func (w *worker) computeSerialCoefficients(b *batch, noise []float64, k int, regression, weight []float64) (sd []float64) {
	layout, chain := w.est.noiseLayout, b.predecessors[k]
	sd = w.rows.allocColumn()
	b.likelihoods[k].ComputeEquivalentSD(sd, w.predicted.cells[k], layout.selectOutput(noise, k))
	layout.serial.ComputeCoefficients(regression, nil, k, chain.gaps, layout.selectCorrelation(noise))
	for i, rho := range regression {
		regression[i], weight[i] = rho*sd[i]/sd[chain.rows[i]], 1/(sd[i]*math.Sqrt((1-rho)*(1+rho)))
	}
	if mask := b.observedMask[k]; mask != nil {
		vec.Select(regression, mask, regression, w.zero)
		vec.Select(weight, mask, weight, w.zero)
	}
	return sd
}

// whitenSerially sets each column of dst to the standardized innovations of that of src, and weight to their scale.
func (w *worker) whitenSerially(b *batch, noise []float64, k int, dst, src model.Block, weight []float64) {
	top, regression := w.rows.top, w.rows.allocColumn()
	w.computeSerialCoefficients(b, noise, k, regression, weight)
	for j, column := range src {
		for i, previous := range b.predecessors[k].rows {
			dst[j][i] = weight[i] * (column[i] - regression[i]*column[previous])
		}
	}
	w.rows.top = top
}

// addSerialLogDensity adds scale times the log density of each innovation to dst, and returns the innovations.
func (w *worker) addSerialLogDensity(b *batch, noise []float64, k int, residual, dst []float64, scale float64) []float64 {
	innovations, logDensity := w.rows.allocColumn(), w.rows.allocColumn()
	w.whitenSerially(b, noise, k, model.Block{innovations}, model.Block{residual}, logDensity)
	vec.Log(logDensity, logDensity)
	for i, e := range innovations {
		if b.observedMask[k] == nil || b.observedMask[k][i] != 0 {
			dst[i] += scale * (logDensity[i] - e*e/2 - num.LogSqrtTwoPi)
		}
	}
	return innovations
}

// addSerialLikelihood is addRowLikelihoods for one output whose errors are serially correlated.
func (w *worker) addSerialLikelihood(b *batch, noise []float64, k int, m conditionalLikelihood) {
	top, residual := w.rows.top, w.rows.allocColumn()
	if vec.Sub(residual, b.y[k], w.predicted.cells[k]); b.observedMask[k] != nil {
		vec.Select(residual, b.observedMask[k], residual, w.zero)
	}
	innovations := w.addSerialLogDensity(b, noise, k, residual, m.logLikelihood, 1)
	if m.score.cells != nil {
		whitened := w.rows.allocMatrix(w.est.p, 1).cells
		w.whitenSerially(b, noise, k, whitened, w.jacobian.sliceRow(k), w.rows.allocColumn())
		w.addOutputDerivatives(m, whitened, innovations, w.one)
	}
	for a, score := range m.noiseScore.cells {
		for _, step := range [...]float64{noiseStep, -noiseStep} {
			if shifted := slices.Clone(noise); w.est.noiseLayout.affectsOutput(a, k) {
				shifted[a] += step
				w.addSerialLogDensity(b, shifted, k, residual, score, 0.5/step)
			}
		}
	}
	w.rows.top = top
}

// addSerialInformation is addCompleteNoiseInformation for one output whose errors are serially correlated. An innovation
// has information 2 on its log sd, and the predecessor's variance over its own on the regression coefficient.
func (w *worker) addSerialInformation(b *batch, noise []float64, k int, complete []float64) {
	top, count := w.rows.top, len(noise)
	derivatives, center := w.rows.allocZeros(count, 2), w.rows.allocMatrix(2, 1).cells
	sd := w.computeSerialCoefficients(b, noise, k, center[0], center[1])
	for a := range count {
		shifted, above := slices.Clone(noise), derivatives.sliceRow(a)
		shifted[a] += noiseStep
		w.computeSerialCoefficients(b, shifted, k, above[0], above[1])
		for i, weight := range center[1] {
			if weight != 0 {
				above[0][i], above[1][i] = (above[0][i]-center[0][i])*sd[b.predecessors[k].rows[i]]*weight/noiseStep, math.Sqrt2*(above[1][i]/weight-1)/noiseStep
			}
		}
	}
	for i := range complete {
		for c := range derivatives.cols {
			complete[i] += vec.Dot(derivatives.at(i/count, c), derivatives.at(i%count, c))
		}
	}
	w.rows.top = top
}
