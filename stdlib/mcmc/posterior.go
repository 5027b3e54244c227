package mcmc

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Chains have converged if every quantity has an R-hat below MaxRHat, and MinESS effective draws in its bulk and
// in its tails.
const (
	MaxRHat = 1.01
	MinESS  = 400
)

// Posterior is the draws of several chains, what they estimate, and whether they can be trusted.
// Each vector has a value for each of Names.
type Posterior struct {
	Names  []string   `json:"names"`
	Mean   []float64  `json:"mean"`
	SD     []float64  `json:"sd"`
	Cov    *mat.Dense `json:"cov"`
	Median []float64  `json:"median"`
	// Interval has a row for each quantity: its 2.5% and 97.5% quantiles.
	Interval *mat.Dense `json:"interval"`
	// Draws has a column for each quantity and the column chain, counted from 0. One chain follows another.
	Draws *table.Table `json:"draws"`
	// ESS is the effective number of draws in the bulk, and TailESS that at the 5% and 95% quantiles.
	ESS     []float64 `json:"ess"`
	TailESS []float64 `json:"tail_ess"`
	// RHat is the larger of the rank-normalised split R-hats of the draws and of their distances from the median.
	RHat []float64 `json:"rhat"`
	// MCSE is the Monte Carlo standard error of Mean. It is NaN for a quantity with a heavy tail.
	MCSE []float64 `json:"mcse"`
	// HeavyTail marks the quantities whose variance does not exist or cannot be estimated. Their quantiles hold.
	HeavyTail []bool `json:"heavy_tail"`
	Converged bool   `json:"converged"`
	// Reason says why the chains have not converged, as a clause. It is empty if they have.
	Reason string `json:"reason"`
	Chains int    `json:"chains"`
}

// Summarize diagnoses draws that have a column for each name, in which chains of one length follow one another.
// The result keeps the columns.
func Summarize(pool parallel.Pool, names []string, chains int, draws model.Block) (*Posterior, error) {
	if len(names) == 0 || len(draws) != len(names) || chains < 1 || len(draws[0])%chains != 0 || len(draws[0]) < chains*minDraws {
		return nil, fmt.Errorf("the diagnostics need a column for each name, and chains of one length with at least %d draws", minDraws)
	}
	p := &Posterior{Names: names, Chains: chains, Interval: mat.NewDense(len(names), 2, nil)}
	var err error
	if p.Draws, err = buildDrawsTable(names, draws, "chain", buildChainColumn(chains, len(draws[0]))); err != nil {
		return nil, err
	}
	results := make([]diagnostics, len(names))
	err = parallel.ForEachWithScratch(pool, len(names), func() *diagnosticsWorkspace { return newDiagnosticsWorkspace(chains, len(draws[0])) }, func(e *diagnosticsWorkspace, j int) error {
		if !vec.Finite(draws[j]) {
			return fmt.Errorf("the draws of %s are not finite; the density may have no finite integral", names[j])
		}
		results[j] = e.diagnose(draws[j])
		return nil
	})
	if err != nil {
		return nil, err
	}
	if p.Mean, p.SD, p.Cov, err = computeMoments(pool, draws, nil); err != nil {
		return nil, err
	}
	for j, d := range results {
		p.Median, p.RHat = append(p.Median, d.median), append(p.RHat, d.rhat)
		p.ESS, p.TailESS = append(p.ESS, d.bulk), append(p.TailESS, d.tail)
		if p.MCSE, p.HeavyTail = append(p.MCSE, p.SD[j]/math.Sqrt(d.meanESS)), append(p.HeavyTail, d.isHeavyTailed); d.isHeavyTailed {
			p.MCSE[j] = math.NaN()
		}
		p.Interval.SetRow(j, []float64{d.low, d.high})
	}
	p.Reason = p.describeNonConvergence(results)
	p.Converged = p.Reason == ""
	return p, nil
}

func buildChainColumn(chains, total int) []float64 {
	numbers, length := make([]float64, total), total/chains
	for c := range chains {
		vec.Fill(numbers[c*length:(c+1)*length], float64(c))
	}
	return numbers
}

// buildDrawsTable appends a last column to the draws. Its name gets a suffix if a quantity has the same one.
func buildDrawsTable(names []string, draws model.Block, lastName string, last []float64) (*table.Table, error) {
	columns := make([]table.Column, len(names), len(names)+1)
	for j, name := range names {
		columns[j] = table.Column{Name: name, Numbers: draws[j]}
	}
	for slices.Contains(names, lastName) {
		lastName += "_"
	}
	return table.New(append(columns, table.Column{Name: lastName, Numbers: last})...)
}

func (p *Posterior) describeNonConvergence(results []diagnostics) string {
	worst, fewest := 0, 0
	smallest := func(j int) float64 { return min(results[j].bulk, results[j].tail) }
	for j, d := range results {
		if d.stuck >= 0 {
			return fmt.Sprintf("chain %d is stuck, and never moved in %s", d.stuck, p.Names[j])
		}
		if !(d.rhat <= results[worst].rhat) {
			worst = j
		}
		if !(smallest(j) >= smallest(fewest)) {
			fewest = j
		}
	}
	switch {
	case !(results[worst].rhat < MaxRHat):
		return fmt.Sprintf("they disagree on %s (R-hat is %s, and must be below %v)", p.Names[worst], report.FormatNumber(results[worst].rhat), MaxRHat)
	case !(smallest(fewest) >= MinESS):
		return fmt.Sprintf("%s has only %.0f effective draws of the %d needed; ask for more draws", p.Names[fewest], math.Floor(smallest(fewest)), MinESS)
	}
	return ""
}

// MarkNotConverged withdraws convergence for a reason that the draws alone do not show. An earlier reason stands.
func (p *Posterior) MarkNotConverged(reason string) {
	if p.Converged {
		p.Converged, p.Reason = false, reason
	}
}

// Columns returns the draws of each quantity.
func (p *Posterior) Columns() model.Block {
	columns := make(model.Block, len(p.Names))
	for j := range columns {
		columns[j] = p.Draws.Columns()[j].Numbers
	}
	return columns
}
