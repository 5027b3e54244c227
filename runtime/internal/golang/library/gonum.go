package library

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"
)

// findGonumGuard is findGuard for a name without gonumPrefix, such as "mat.Mul".
func findGonumGuard(name string, t reflect.Type) guard {
	switch {
	case name == "optimize.Minimize":
		return func(h Host, _ reflect.Value, in []reflect.Value) []reflect.Value {
			method, _ := reflect.TypeAssert[optimize.Method](in[3])
			result, err := minimize(h, in[0].Interface().(optimize.Problem), in[1].Interface().([]float64), in[2].Interface().(*optimize.Settings), method)
			return []reflect.Value{reflect.ValueOf(result), reflect.ValueOf(&err).Elem()}
		}
	case strings.HasPrefix(name, "floats."), isOneOf(name, "mat.At mat.AtVec mat.Set mat.SetVec mat.SetSym mat.Dims mat.Len mat.T"):
		return nil // they allocate nothing, and are called in inner loops
	}
	return newPrecondition(func(h Host, in []reflect.Value) error {
		for i, v := range in {
			in[i] = confineArgument(h, v)
		}
		switch name {
		case "integrate/quad.Fixed":
			in[t.NumIn()-1] = reflect.ValueOf(0) // the number of goroutines
		case "stat/distuv.Rand":
			in[0] = supplyRandomSource(h, in[0])
		}
		return checkGonumArguments(name, in)
	})
}

// confineArgument replaces an argument that would make gonum use the process-wide generator, or call the script's code from
// several goroutines, which a machine does not allow.
func confineArgument(h Host, v reflect.Value) reflect.Value {
	switch v.Type() {
	case reflect.TypeFor[rand.Source]():
		if v.IsNil() {
			return reflect.ValueOf(hostSource{h})
		}
	case reflect.TypeFor[*fd.Settings](), reflect.TypeFor[*fd.JacobianSettings]():
		if !v.IsNil() {
			serial := reflect.New(v.Type().Elem())
			serial.Elem().Set(v.Elem())
			serial.Elem().FieldByName("Concurrent").SetBool(false)
			return serial
		}
	}
	return v
}

// hostSource is the script's random stream, without the other methods of Host.
type hostSource struct{ host Host }

func (s hostSource) Uint64() uint64 { return s.host.Uint64() }

// supplyRandomSource returns a copy of a distribution, or of a pointer to one, in which a nil Src is the script's stream.
func supplyRandomSource(h Host, distribution reflect.Value) reflect.Value {
	copied := reflect.New(reflect.Indirect(distribution).Type())
	copied.Elem().Set(reflect.Indirect(distribution))
	source := copied.Elem().FieldByName("Src")
	if !source.IsValid() || !source.IsNil() {
		return distribution
	}
	if source.Set(reflect.ValueOf(hostSource{h})); distribution.Kind() == reflect.Pointer {
		return copied
	}
	return copied.Elem()
}

// findGonumBinding is findBinding for the variables that share storage, and the funcs that use the real standard output.
func findGonumBinding(path, name string, symbol any) func(Host) any {
	if shared, ok := symbol.(variable); ok {
		if formula, ok := shared.pointer.(*fd.Formula); ok {
			return func(Host) any {
				copied := *formula
				copied.Stencil = slices.Clone(formula.Stencil)
				return variable{&copied}
			}
		}
	}
	if path != gonumPrefix+"optimize" || name != "NewPrinter" {
		return nil
	}
	return func(h Host) any {
		return func() *optimize.Printer {
			printer := optimize.NewPrinter()
			printer.Writer = hostWriter{h, false}
			return printer
		}
	}
}

// minimization is one call of optimize.Minimize, which runs the method and the objective in goroutines of its own. It
// serializes the callbacks, and carries their first panic to the caller's goroutine.
type minimization struct {
	optimize.Method
	mutex      sync.Mutex
	panicCause any
}

func minimize(h Host, problem optimize.Problem, start []float64, settings *optimize.Settings, method optimize.Method) (*optimize.Result, error) {
	if method == nil { // gonum's defaults
		if method = new(optimize.NelderMead); problem.Grad != nil {
			method = new(optimize.LBFGS)
		}
	}
	vectorCount := len(start) // of a dense Hessian, a simplex or a covariance
	switch method := method.(type) {
	case *optimize.LBFGS:
		vectorCount = method.Store
	case *optimize.CG, *optimize.GradientDescent:
		vectorCount = 1
	case *optimize.CmaEsChol:
		if vectorCount = max(vectorCount, method.Population); method.Src == nil {
			method.Src = rand.NewPCG(h.Uint64(), h.Uint64())
			defer func() { method.Src = nil }()
		}
	}
	if err := checkWordCount(float64(vectorCount) * float64(len(start))); err != nil {
		h.Abort(err)
	}
	serial := *cmp.Or(settings, &optimize.Settings{})
	serial.Concurrent = 0
	m := &minimization{Method: method}
	result, err := optimize.Minimize(m.wrapProblem(h, problem), start, &serial, m)
	if m.panicCause != nil {
		panic(m.panicCause)
	}
	return result, err
}

// runCallback calls f unless a panic has occurred, and reports whether f returned.
func (m *minimization) runCallback(f func()) (returned bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.panicCause != nil {
		return false
	}
	defer func() { m.panicCause = recover() }()
	f()
	return true
}

var errMinimizationStopped = errors.New("the minimization was stopped")

func (m *minimization) wrapProblem(h Host, p optimize.Problem) (wrapped optimize.Problem) {
	if p.Func != nil {
		wrapped.Func = func(x []float64) float64 {
			y := math.NaN()
			m.runCallback(func() { y = p.Func(x) })
			return y
		}
	}
	if p.Grad != nil {
		wrapped.Grad = func(gradient, x []float64) { m.runCallback(func() { p.Grad(gradient, x) }) }
	}
	if p.Hess != nil {
		wrapped.Hess = func(hessian *mat.SymDense, x []float64) { m.runCallback(func() { p.Hess(hessian, x) }) }
	}
	wrapped.Status = func() (status optimize.Status, err error) {
		if !m.runCallback(func() {
			if h.IsStopping() {
				status, err = optimize.Failure, errMinimizationStopped
			} else if p.Status != nil {
				status, err = p.Status()
			}
		}) {
			return optimize.Failure, errMinimizationStopped
		}
		return status, err
	}
	return wrapped
}

// Run implements optimize.Method. After a panic it completes the shutdown protocol in the method's stead.
func (m *minimization) Run(operations chan<- optimize.Task, results <-chan optimize.Task, tasks []optimize.Task) {
	defer func() {
		if cause := recover(); cause != nil {
			m.runCallback(func() { panic(cause) })
			operations <- optimize.Task{Op: optimize.MethodDone}
			for range results {
			}
			close(operations)
		}
	}()
	m.Method.Run(operations, results, tasks)
}

// Status returns the status of a method that has sent optimize.MethodDone.
func (m *minimization) Status() (optimize.Status, error) {
	if method, ok := m.Method.(interface {
		Status() (optimize.Status, error)
	}); ok && m.panicCause == nil {
		return method.Status()
	}
	return optimize.Failure, errMinimizationStopped
}
