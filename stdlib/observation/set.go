package observation

// Index identifies an observation: one output at one row of the design.
type Index struct{ Row, Output int }

// Set is the joint distribution of the observations of all outputs. Its parameter vector holds the parameters of each
// output in turn, and then those of Correlation.
type Set struct {
	Outputs []Model
	// Correlation is nil if the errors are independent. The outputs that it correlates are Gaussian.
	Correlation Correlation
}

// Parameters lists all estimated parameters.
func (s Set) Parameters() (parameters []Parameter) {
	for _, output := range s.Outputs {
		parameters = append(parameters, output.Parameters()...)
	}
	if s.Correlation != nil {
		parameters = append(parameters, s.Correlation.Parameters()...)
	}
	return parameters
}

// SplitParameters returns the part of parameters that belongs to each output, and then the part of Correlation.
// The parts alias parameters; they are all nil if it is.
func (s Set) SplitParameters(parameters []float64) [][]float64 {
	parts := make([][]float64, len(s.Outputs)+1)
	if parameters == nil {
		return parts
	}
	for k, output := range s.Outputs {
		count := len(output.Parameters())
		parts[k], parameters = parameters[:count:count], parameters[count:]
	}
	parts[len(s.Outputs)] = parameters
	return parts
}

// Starts returns the start value of each parameter, on the unconstrained scale.
func (s Set) Starts() (starts []float64) {
	for _, parameter := range s.Parameters() {
		starts = append(starts, parameter.Start)
	}
	return starts
}

// Constrain converts all parameters from the unconstrained scale to the user's units.
func (s Set) Constrain(parameters []float64) (values []float64) {
	for a, parameter := range s.Parameters() {
		values = append(values, parameter.Constrain(parameters[a]))
	}
	return values
}

// Unconstrain inverts Constrain.
func (s Set) Unconstrain(values []float64) (parameters []float64) {
	for a, parameter := range s.Parameters() {
		parameters = append(parameters, parameter.Unconstrain(values[a]))
	}
	return parameters
}

// Traits returns the union of the outputs' traits.
func (s Set) Traits() (union Traits) {
	for _, output := range s.Outputs {
		traits := output.Traits()
		union.DependsOnPrediction = union.DependsOnPrediction || traits.DependsOnPrediction
		union.DependsOnRow = union.DependsOnRow || traits.DependsOnRow
		union.IsNonGaussian = union.IsNonGaussian || traits.IsNonGaussian
		union.IsCensored = union.IsCensored || traits.IsCensored
	}
	return union
}
