package machine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/stdlib/model"
)

// abortPanic is the panic value that aborts execution. The script's recover does not intercept it.
type abortPanic struct{ err error }

// Abort ends execution with err.
func Abort(err error) { panic(abortPanic{err}) }

// Abort implements library.Host.
func (*Machine) Abort(err error) { Abort(err) }

// Stop implements library.Host.
func (m *Machine) Stop(err error) { m.RequestAbort(&lang.Span{}, err) }

// IsStopping implements library.Host.
func (m *Machine) IsStopping() bool { return m.abortErr != nil || m.env.Context.Err() != nil }

// Process implements library.Host.
func (m *Machine) Process() *library.Process { return &m.process }

// AbortError returns the error passed to Abort if cause is its panic value, and nil otherwise.
func AbortError(cause any) error {
	aborted, _ := cause.(abortPanic)
	return aborted.err
}

// scriptPanic wraps the argument of a panic call in the script.
type scriptPanic struct{ value any }

// Panic implements the panic builtin.
func Panic(v any) {
	if v == nil {
		v = errors.New("panic called with nil argument")
	}
	panic(scriptPanic{v})
}

func (m *Machine) convertPanic(cause any) error {
	var err error
	switch cause := cause.(type) {
	case abortPanic:
		err = cause.err
	case scriptPanic:
		if cyclic := CheckAcyclic(cause.value, false); cyclic != nil {
			cause.value = cyclic
		}
		err = model.Fatal(fmt.Errorf("panic: %v", cause.value))
	default:
		err = model.Fatal(fmt.Errorf("panic: %w", translateReflectPanic(cause)))
	}
	var located *lang.Error
	if m.Position == nil || errors.As(err, &located) {
		return err
	}
	return &lang.Error{Span: *m.Position, Err: err}
}

// translateReflectPanic maps a panic of package reflect, on which yaegi is built, to the message of compiled Go.
func translateReflectPanic(cause any) error {
	text := fmt.Sprint(cause)
	for _, translation := range [][2]string{
		{"reflect.Value.Slice", "slice bounds out of range"},
		{"reflect: slice index out of range", "index out of range"},
		{"reflect: array index out of range", "index out of range"},
		{"reflect: string index out of range", "index out of range"},
		{"on zero Value", "invalid memory address or nil pointer dereference"},
		{"using zero Value", "invalid memory address or nil pointer dereference"},
		{"call of nil function", "invalid memory address or nil pointer dereference"},
	} {
		if strings.Contains(text, translation[0]) {
			return errors.New("runtime error: " + translation[1])
		}
	}
	if err, ok := cause.(error); ok {
		return err
	}
	return errors.New(text)
}
