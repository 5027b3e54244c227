// Package observation describes how an observation is distributed around a model's prediction.
//
// A Model is the distribution of one output. Binding it to a column of Data gives a Likelihood, whose methods work on
// whole columns. A Set holds the Model of every output and their Correlation, which is removed by a Whitener. Solvers
// use these interfaces only, so a new kind of noise is a new implementation and changes no solver.
//
// As in the vector kernels, an input column of length 1 is broadcast. An argument named parameters has a value for
// each element of Parameters, on the unconstrained scale; nil selects the start values.
package observation

// Model is the distribution of one output's observations given its predictions. It is immutable.
type Model interface {
	// Parameters lists the parameters that are estimated.
	Parameters() []Parameter
	Traits() Traits
	// EquivalentSD returns the standard deviation of the Gaussian noise that has the same Fisher information about
	// the prediction, for one row of the design. It excludes the approximation error of the simulator.
	EquivalentSD(row int, predicted float64, parameters []float64) float64
	// Bind precomputes whatever depends on data alone. The result keeps the slices of data.
	Bind(data Data) Likelihood
}

// Traits says what the distribution of an observation's error depends on.
type Traits struct {
	DependsOnPrediction bool
	DependsOnRow        bool
	// IsNonGaussian is set if the Likelihood does not implement Gaussian. IsCensored implies it.
	IsNonGaussian, IsCensored bool
}

// Data is a column of observations of one output.
type Data struct {
	// Y holds the observations; NaN is a missing one. If it is nil, AddLogLikelihood computes the weights only.
	Y []float64
	// Rows holds the design row of each element; rows may repeat. nil means all rows, in order.
	Rows []int
	// ModelVariance is the variance of the simulator's own Gaussian error at each element, or nil if it is exact.
	ModelVariance []float64
}

// Likelihood is a Model bound to Data. It is immutable, so goroutines may share it, each with its own Workspace.
type Likelihood interface {
	// AddLogLikelihood computes the terms that out asks for. A missing observation contributes 0 to each, whatever
	// its prediction. Elsewhere a prediction that is not finite, or that has no density, gives a log-likelihood that
	// is not finite.
	AddLogLikelihood(out Terms, predicted, parameters []float64, workspace *Workspace)
	// ComputeEquivalentSD is Model.EquivalentSD for the whole column, with Data.ModelVariance included. An observation
	// that is known not to be censored has the sd of the uncensored noise.
	ComputeEquivalentSD(dst, predicted, parameters []float64)
	// Sample sets dst to the observations whose measurement errors have the given standard normal scores, so
	// correlated scores give a Gaussian copula. The simulator's own error is not added. dst may alias scores.
	Sample(dst, predicted, scores, parameters []float64)
	// ComputeNormalScores sets dst to the standard normal quantile of the CDF at each observation, or at its limit if it
	// is censored. It is NaN for a missing observation.
	ComputeNormalScores(dst, predicted, parameters []float64, workspace *Workspace)
}

// Terms receives the log-likelihood of each observation and its derivatives. Every column has one length, and every
// field but LogLikelihood may be nil. With m parameters, the weights are the blocks of the expected information
// about (prediction, parameters). For a censored observation they are the Gauss-Newton approximation of the negative
// Hessian of its log probability. They are positive semi-definite in either case.
type Terms struct {
	// LogLikelihood is incremented by the log density, on the data's scale and with its normalizing constant.
	// The other fields are overwritten.
	LogLikelihood []float64
	// Score is the derivative with respect to the prediction, and Weight is the Fisher weight E[Score^2].
	Score, Weight []float64
	// ParameterScore has m columns: the derivatives with respect to the parameters.
	ParameterScore [][]float64
	// CrossWeight has m columns, E[Score ParameterScore[a]], and ParameterWeight has m*m in row-major order,
	// E[ParameterScore[a] ParameterScore[b]].
	CrossWeight, ParameterWeight [][]float64
}

// Gaussian is a Likelihood whose errors are normal with mean 0. Closed forms and least squares assert it.
type Gaussian interface {
	Likelihood
	// ConstantWeights returns 1/sd and the log normalizing constant of each observation, both 0 for a missing one, so
	// that the log-likelihood is logConstants - (weights (y - predicted))^2 / 2. A column of equal values has length 1.
	// Both are nil if the sd depends on the prediction or on a parameter. The caller must not modify them.
	ConstantWeights() (weights, logConstants []float64)
	// ComputeLogSDDerivatives sets byPrediction and the m columns of byParameter to the derivatives of the log of
	// ComputeEquivalentSD. Either may be nil.
	ComputeLogSDDerivatives(byPrediction []float64, byParameter [][]float64, predicted, parameters []float64, workspace *Workspace)
}
