package eval

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Function is a function written in the language. It takes and returns any values, and has side effects unless a model calls it.
type Function struct{ closure }

func (c *compiler) compileFunction(s *lang.Function) statement {
	d := c.compileDefinition(&definition{name: s.Name, isFunction: true}, s.Parameters, s.Body)
	return c.compileBinding(d, func(bound closure) any { return &Function{bound} })
}

func (fn *Function) String() string {
	return fmt.Sprintf("function %s(%s)", fn.name.Text(), strings.Join(fn.parameterNames(), ", "))
}

// Call runs the body. Several returned values give a vector or a list, as they would in brackets, and none gives nil.
func (fn *Function) Call(env *value.Env, args value.Args) (any, error) {
	f, err := fn.newFrame(env)
	if err != nil {
		return nil, err
	}
	values, err := fn.bindArguments(f, args)
	if err != nil {
		return nil, err
	}
	switch results, err := fn.runBody(f, values); {
	case err != nil || len(results) == 0:
		return nil, err
	case len(results) == 1:
		return results[0], nil
	default:
		return value.Bracket(results)
	}
}

// bindArguments returns the value of each parameter. A default is evaluated in f, and may read the parameters before it.
func (fn *Function) bindArguments(f *frame, args value.Args) (_ []any, err error) {
	if len(args.Values) > len(fn.parameters) {
		return nil, fmt.Errorf("%v takes %s, but got %d", fn, report.FormatCount(len(fn.parameters), "argument"), len(args.Values))
	}
	values := make([]any, len(fn.parameters))
	for i, v := range args.Values {
		index, name := i, args.Name(i)
		if name != "" {
			if index = slices.Index(fn.parameterNames(), name); index < 0 {
				return nil, &value.ArgError{Index: i, Err: fmt.Errorf("%s has no argument named %s%s", fn.name.Text(), name, report.SuggestOrList(name, fn.parameterNames()))}
			}
		}
		if values[index] != nil {
			return nil, &value.ArgError{Index: i, Err: fmt.Errorf("%s: %s is given twice", fn.name.Text(), name)}
		}
		values[index] = v
	}
	for i, p := range fn.parameters {
		if values[i] == nil && p.defaultValue == nil {
			return nil, fmt.Errorf("%s is missing from %v", p.name.Text(), fn)
		} else if values[i] == nil {
			if values[i], err = p.defaultValue(f); err != nil {
				return nil, err
			}
		}
		f.locals[i].value = values[i]
	}
	return values, nil
}

// Freeze returns the function bound to a snapshot of the script's variables. The result is safe for concurrent use.
func (fn *Function) Freeze(env *value.Env) (any, error) {
	frozen, err := fn.freezeClosure(env)
	return &Function{frozen}, err
}
