package library

import (
	"strings"
)

// Effect classifies the side effects of a library func.
type Effect int

// The effects, in increasing order.
const (
	// ReadsOnly does not modify its arguments.
	ReadsOnly Effect = iota
	// WritesReceiver is a method that modifies only its receiver and retains no argument.
	WritesReceiver
	// WritesArguments may modify memory that is reachable from its arguments.
	WritesArguments
	// PerformsIO prints, draws a random number, reads the clock or accesses resources outside the process.
	PerformsIO
)

const gonumPrefix = "gonum.org/v1/gonum/"

// ClassifyEffect returns the effect of a package's func, or of a method of one of its types.
func ClassifyEffect(path, name string, isMethod bool) Effect {
	switch {
	case packageEntries()[path].required != requirements{} && !isMethod, path == "os", path == "log", path == "flag",
		path == "time" && isOneOf(name, "Now Since"),
		path == "fmt" && isOneOf(name, "Print Printf Println Fprint Fprintf Fprintln Scan Scanf Scanln Fscan Fscanf Fscanln"),
		strings.HasPrefix(path, "math/rand") && !isMethod && !strings.HasPrefix(name, "New"),
		strings.HasPrefix(path, gonumPrefix+"stat/dist") && (name == "Rand" || !isMethod && strings.HasPrefix(name, "New")):
		return PerformsIO
	case path == "fmt" && !isOneOf(name, "Sscan Sscanf Sscanln"), path == "errors" && name != "As", path == "cmp", path == "sort" && strings.HasPrefix(name, "Search"),
		path == gonumPrefix+"stat" && isOneOf(name, "Mean Variance StdDev Quantile Covariance Correlation"),
		strings.HasPrefix(path, gonumPrefix+"stat/dist") && isOneOf(name, "Prob LogProb CDF Survival Mean Median StdDev Variance Entropy"),
		path == gonumPrefix+"stat/distuv" && name == "Quantile", path == gonumPrefix+"integrate",
		path == gonumPrefix+"interp" && isOneOf(name, "Predict PredictDerivative"),
		path == gonumPrefix+"floats" && isOneOf(name, "Dot Sum Norm Min Max MinIdx MaxIdx Prod Distance LogSumExp"),
		path == gonumPrefix+"mat" && isOneOf(name, "At AtVec Dims Len T Dot Det Sum Norm Trace Inner NewDense NewVecDense NewSymDense"):
		return ReadsOnly
	case path == gonumPrefix+"mat" && isMethod && isOneOf(name, "Mul MulVec MulElem Add AddVec Sub SubVec Scale ScaleVec Solve SolveVec Inverse Factorize Copy CloneFrom"):
		return WritesReceiver
	}
	return WritesArguments
}
