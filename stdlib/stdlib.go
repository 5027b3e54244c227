// Package stdlib declares the builtins, with a file for each subject. They unpack their arguments and call the
// numerical packages.
package stdlib

import (
	"slices"
	"sync"

	"github.com/wellposed/wellposed/stdlib/value"
)

// Subject is a chapter of the reference.
type Subject struct {
	Title    string
	Builtins []*value.Builtin
}

var subjects = sync.OnceValue(func() []Subject {
	all := []Subject{
		{"Problems and models", problemBuiltins()},
		{"Noise models", noiseBuiltins()},
		{"Verdicts and remedies", verdictBuiltins()},
		{"Solving the inversion", slices.Concat(invertBuiltins(), fitBuiltins())},
		{"Distributions", slices.Concat(marginalBuiltins(), discreteBuiltins(), distributionBuiltins())},
		{"Propagation and sensitivity", exploreBuiltins()},
		{"Calibration", calibrateBuiltins()},
		{"Samplers", samplerBuiltins()},
		{"Regression and kriging", slices.Concat(regressBuiltins(), krigingBuiltins())},
		{"Gaussian distributions", gaussianBuiltins()},
		{"Simulators", slices.Concat(odeBuiltins(), rootBuiltins(), simulatorBuiltins(), emulateBuiltins())},
		{"Tables and files", slices.Concat(tableBuiltins(), relationalBuiltins(), fileBuiltins())},
		{"Plots and reports", slices.Concat(pictureBuiltins(), pageBuiltins())},
		{"Mathematics", slices.Concat(mathBuiltins(), vectorBuiltins())},
		{"Statistics", statisticBuiltins()},
		{"Matrices", matrixBuiltins()},
		{"Printing and the session", sessionBuiltins()},
	}
	var builtins []*value.Builtin
	for _, subject := range all {
		builtins = append(builtins, subject.Builtins...)
	}
	value.IndexResultTypes(builtins)
	return all
})

var builtinsByName = sync.OnceValue(func() map[string]*value.Builtin {
	index := map[string]*value.Builtin{}
	for _, subject := range subjects() {
		for _, b := range subject.Builtins {
			index[b.Name] = b
		}
	}
	return index
})

// Subjects returns every builtin, by subject. The result is shared, and must not be mutated.
func Subjects() []Subject { return subjects() }

// Lookup returns the builtin of that name, or nil.
func Lookup(name string) *value.Builtin { return builtinsByName()[name] }

// Names returns the name of every builtin.
func Names() (names []string) {
	for _, subject := range subjects() {
		for _, b := range subject.Builtins {
			names = append(names, b.Name)
		}
	}
	return names
}

// declarePure declares a builtin that a model may call.
func declarePure[T any](signature, doc, example string, run func(*value.Call) (T, error)) *value.Builtin {
	return value.Declare(value.Entry{Signature: signature, Doc: doc, Example: example, Pure: true}, run)
}
