// Package emulate replaces an expensive model by Gaussian processes fitted to a few of its evaluations.
package emulate

import (
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Emulator is a surrogate model with exact derivatives, and a model.Approximate.
//
// If a variable is constant in the training set, an evaluation at any other value fails, and the derivative with
// respect to it is NaN. An evaluation far outside the input distribution also fails, unless the predictive sd is small.
type Emulator struct {
	// Q2 is the fraction of each output's variance explained in leave-one-out cross-validation, and RMSE the root mean
	// square of the errors. Q2 is NaN for a constant output.
	Q2   []float64 `json:"q2"`
	RMSE []float64 `json:"rmse"`
	// ModelError is the root mean square of each output's predictive sd over the input distribution, or RMSE if that is larger.
	ModelError []float64 `json:"model_error"`
	// Points has a row for each training evaluation: the inputs, then the covariates. Table has their outputs too.
	Points *mat.Dense   `json:"points"`
	Table  *table.Table `json:"table"`
	// Outliers lists the rows of Table whose outputs are far from those of all other runs.
	Outliers []int `json:"outliers"`
	// ComponentCount is the number of Gaussian processes.
	ComponentCount int `json:"components"`
	Runs           int `json:"runs"`
	Failed         int `json:"failed"`

	signature model.Signature
	// varying indexes the variables (inputs, then covariates) that the processes take; the others are constant.
	varying, constant []int
	ranges            []variableRange
	// values and looPredictions have a column for each output, and a value for each distinct point. valueSDs has the sd of each column.
	values, looPredictions model.Block
	valueSDs               []float64
	components             []*componentProcess
	outputBasis
	mean      *expansion
	precision float64
	// errorSeed depends on the training set, so that the errors of two emulators in one model are independent.
	errorSeed    stream.Seed
	realizations sync.Map // *realization by index
	// stopNote says why no more runs were added, if the design was sequential.
	stopNote string
	// extrapolatesFreely is true if no evaluation fails for being far from the runs.
	extrapolatesFreely bool
}

// Signature returns the variables of the emulated model.
func (e *Emulator) Signature() model.Signature { return e.signature }

// Traits reports cheap evaluations and exact derivatives.
func (e *Emulator) Traits() model.Traits { return model.Traits{Precision: e.precision} }
