package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/table"
)

// convertToUserUnits returns input i of Names, in the user's units, for the value u of its element under the fitted distribution.
func (r *Result) convertToUserUnits(i int, u float64) float64 {
	link := r.est.LinkAt(i)
	if link.Base != nil {
		link.Base = dist.LinkOf(r.Law.Marginals()[r.est.Free[i]]).Base
	}
	return link.At(r.est.Ranges[i].Constrain(u))
}

// addEffects sets the estimates of each unit's inputs, and their shrinkage. A nested input's are averaged over the unit's levels.
func (est *estimator) addEffects(r *Result, units *effects) (err error) {
	n, original := len(r.Names), est.toOriginalBasis(r.theta)
	r.Effects, r.EffectsSD, r.Shrinkage = mat.NewDense(len(est.Units), n, nil), mat.NewDense(len(est.Units), n, nil), make([]float64, n)
	label, err := est.buildUnitLabels()
	if err != nil {
		return err
	}
	columns := []table.Column{label}
	for i := range n {
		elements, levels := append([]int{i}, est.ListExtraElements(i)...), est.Source.NestedLevels(est.Free[i])
		values, isInUserUnits := make([]float64, len(est.Units)), !est.LinkAt(i).Exp
		var sum, squares, count float64
		for unit := range est.Units {
			var mean, variance float64
			levelCount := 1
			if levels != nil {
				levelCount += slices.Max(table.Gather(levels, est.Units[unit].Rows))
			}
			for _, e := range elements[:levelCount] {
				deviation := units.mean[e][unit] - original.values[e]
				mean, variance = mean+units.mean[e][unit]/float64(levelCount), variance+units.sd[e][unit]*units.sd[e][unit]/float64(levelCount)
				sum, squares, count = sum+deviation, squares+deviation*deviation, count+1
			}
			sd := math.Sqrt(variance)
			if values[unit] = r.convertToUserUnits(i, mean); isInUserUnits && (est.LinkAt(i).Base != nil || est.Ranges[i].IsBounded()) {
				mean, sd = values[unit], (r.convertToUserUnits(i, mean+sd)-r.convertToUserUnits(i, mean-sd))/2
			}
			r.Effects.Set(unit, i, mean)
			r.EffectsSD.Set(unit, i, sd)
		}
		if r.Shrinkage[i] = math.NaN(); original.sd(i) > 0 {
			r.Shrinkage[i] = 1 - math.Sqrt(max(0, squares/count-sum*sum/(count*count)))/original.sd(i)
		}
		columns = append(columns, table.Column{Name: est.InputName(i), Numbers: values})
	}
	r.Groups, err = table.New(columns...)
	return err
}

// buildUnitLabels returns the column that identifies each unit: its group, or else its row.
func (est *estimator) buildUnitLabels() (label table.Column, err error) {
	label = table.Column{Name: "row", Numbers: make([]float64, len(est.Units))}
	firstRows := make([]int, len(est.Units))
	for i, unit := range est.Units {
		firstRows[i], label.Numbers[i] = unit.Rows[0], float64(unit.Rows[0])
	}
	if est.Group != "" {
		label, err = est.Data.Rows(firstRows).Column(est.Group)
	}
	for slices.Contains(est.Law.Names(), label.Name) {
		label.Name += "_"
	}
	return label, err
}

// addResiduals sets the model's values at each unit's posterior mean, the residuals, and the noise sd there.
func (est *estimator) addResiduals(r *Result, units *effects) (err error) {
	points, point := mat.NewDense(est.Rows, est.p, nil), make([]float64, 0, est.p)
	for row := range est.Rows {
		points.SetRow(row, r.theta.means())
	}
	for i, unit := range est.Units {
		point = units.mean.Point(point[:0], i)
		for j := 0; est.basis != nil && j < est.p; j++ { // forward substitution, from the original basis
			point[j] = (point[j] - vec.RowDot(est.basis.RawRowView(j)[:j], point)) / est.basis.At(j, j)
		}
		for _, row := range unit.Rows {
			points.SetRow(row, point)
		}
	}
	g, d := est.Latent, est.Covariates
	if g.Traits().Expensive {
		g, d = est.g, est.d // for ECME, the linearization
	}
	if r.Fitted, err = model.EvaluateRows(est.workerPool, g, points, d); err != nil {
		return err
	}
	r.Residuals = model.BlockToMatrix(est.Observed)
	r.Residuals.Sub(r.Residuals, r.Fitted)
	r.Noise = est.computeRMSNoise(r.Fitted, r.theta.noise)
	return nil
}
