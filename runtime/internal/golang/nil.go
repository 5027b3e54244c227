package golang

import (
	"fmt"
	"reflect"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// typedNil is the script value of a Go nil. It keeps the type for the conversion back to Go.
type typedNil interface{ goType() reflect.Type }

func newTypedNil(t reflect.Type) typedNil {
	if t.Kind() == reflect.Func {
		return nilFunc{nilValue{t}}
	}
	return nilValue{t}
}

type nilValue struct{ t reflect.Type }

func (n nilValue) goType() reflect.Type { return n.t }
func (n nilValue) KindName() string     { return "a nil Go " + n.t.String() }
func (nilValue) String() string         { return "nil" }

// nilFunc is the callable for a nil func. Using it returns an error.
type nilFunc struct{ nilValue }

func (n nilFunc) newError() error {
	return fmt.Errorf("this %v is nil; assign a func to it before use", n.t)
}

func (n nilFunc) Call(*value.Env, value.Args) (any, error)         { return nil, n.newError() }
func (n nilFunc) Model(*value.Env, value.Use) (model.Model, error) { return nil, n.newError() }
