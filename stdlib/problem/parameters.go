package problem

import (
	"github.com/wellposed/wellposed/stdlib/dist"
)

// ParameterKind classifies a Parameter.
type ParameterKind int

// The kinds of parameter.
const (
	MeanParameter  ParameterKind = iota // of a latent Gaussian, or the value of an unknown input
	ShapeParameter                      // of an input's own family, if that is neither normal nor lognormal
	SDParameter
	CorrelationParameter
	NoiseParameter
)

// Parameter is a quantity that a fit estimates.
type Parameter struct {
	Name  string
	Kind  ParameterKind
	Value float64
	// Input is the element of u to which the parameter belongs, and Other the earlier element of a correlation.
	Input, Other int
	// Index is the position of a shape parameter in its dist.Parametric, or of a noise parameter in
	// ObservationModels.Parameters.
	Index int
}

// Parameters lists the estimated quantities with the problem's values: each input's mean or shape parameters, then the
// sds, the correlations and the noise parameters. In the scale family the sds are listed though they share one factor.
func (p *Problem) Parameters() (list []Parameter) {
	labels, cov := p.Labels(), p.Cov()
	for i := range p.Mean {
		if link := p.LinkAt(i); link.Base != nil {
			labels = append(labels[:i:i], append([]string{p.InputName(i)}, labels[i+1:]...)...)
			family := dist.ParametricOf(p.Law.Marginals()[p.Free[i]])
			for a, name := range family.Names {
				list = append(list, Parameter{Name: name + " " + labels[i], Kind: ShapeParameter, Value: family.Values[a], Input: i, Index: a})
			}
		} else if link.NestedBy == "" {
			list = append(list, Parameter{Name: labels[i], Kind: MeanParameter, Value: p.Mean[i], Input: i})
		}
	}
	for _, i := range p.Random {
		if p.LinkAt(i).Base == nil {
			list = append(list, Parameter{Name: "sd " + labels[i], Kind: SDParameter, Value: p.SD[i], Input: i})
		}
	}
	for a, i := range p.Random {
		for _, j := range p.Random[:a] {
			if p.MayCorrelate(i, j) {
				list = append(list, Parameter{Name: "corr " + labels[j] + " " + labels[i], Kind: CorrelationParameter, Value: cov.At(i, j) / p.SD[i] / p.SD[j], Input: i, Other: j})
			}
		}
	}
	return append(list, p.listNoiseParameters()...)
}

func (p *Problem) listNoiseParameters() (list []Parameter) {
	models := p.ObservationModels
	all, locations := models.Parameters(), p.Noise.locateParameters()
	for k, part := range models.SplitParameters(make([]float64, len(all))) {
		for range part {
			parameter, name := all[len(list)], "noise"
			if k < len(p.Outputs) {
				name += " " + p.OutputLabel(k)
			} else if len(p.Outputs) > 1 {
				name += " " + p.OutputLabel(locations[len(list)].output)
			}
			if parameter.Name != "sd" {
				name += " " + parameter.Name
			}
			list = append(list, Parameter{Name: name, Kind: NoiseParameter, Value: parameter.Constrain(parameter.Start), Index: len(list)})
		}
	}
	return list
}

// OutputLabel returns the name of output k in reports: that of its column of observations, if each output has its own.
func (p *Problem) OutputLabel(k int) string {
	if len(p.ObservationColumns) == len(p.Outputs) && p.OutputColumn == "" {
		return p.ObservationColumns[k]
	}
	return p.Outputs[k]
}
