package value

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Entry is a builtin's declaration. Help, completion, argument binding and the reference are all derived from it.
type Entry struct {
	// Signature lists the parameters: x is required, seed= is optional, c=4 and method="ml" have defaults,
	// values... takes the remaining positional arguments, and name=value... takes any other named ones.
	Signature string
	// Doc is a few sentences, of which the first is a summary. For a result, they name its fields.
	Doc string
	// Example is a short, fast, self-contained script that runs in an empty directory.
	Example string
	// Pure allows the builtin inside a model. A symbolic argument that it does not support makes that model a black box.
	Pure bool
}

// Builtin is a function of the standard library.
type Builtin struct {
	Entry
	Name string
	// Returns is the Go type of the result; it is an interface if that depends on the arguments.
	Returns reflect.Type
	// Unary is set for a builtin that only applies this operation to its one argument, which allows a fast path.
	Unary      *tape.Op
	parameters []parameter
	run        func(*Call) (any, error)
	// producers has the names of the builtins that return each type.
	producers map[reflect.Type][]string
}

type parameter struct {
	name         string
	kind         parameterKind
	defaultValue any
}

type parameterKind int

const (
	required parameterKind = iota
	optional
	variadicPositional
	variadicNamed
)

// Declare creates a builtin. run unpacks its arguments from the Call, and calls the numerical packages.
func Declare[T any](entry Entry, run func(*Call) (T, error)) *Builtin {
	name, list, _ := strings.Cut(strings.TrimSuffix(entry.Signature, ")"), "(")
	b := &Builtin{Entry: entry, Name: name, Returns: reflect.TypeFor[T](), run: func(c *Call) (any, error) { return run(c) }}
	for word := range strings.SplitSeq(list, ", ") {
		if word != "" {
			b.parameters = append(b.parameters, parseParameter(word))
		}
	}
	return b
}

// IndexResultTypes lets the errors of each builtin name a result by the builtins that return its type. It must precede
// any call.
func IndexResultTypes(builtins []*Builtin) {
	producers := map[reflect.Type][]string{}
	for _, b := range builtins {
		producers[b.Returns], b.producers = append(producers[b.Returns], b.Name), producers
	}
}

// describeKind is Kind, but also says which kind of result v is.
func (b *Builtin) describeKind(v any) string {
	kind := Kind(v)
	if kind != resultKind {
		return kind
	} else if names := b.producers[reflect.TypeOf(v)]; len(names) > 0 {
		return "a result of " + report.JoinWords(names, "or")
	}
	return "a result with the fields " + report.JoinWords(FieldNames(v), "and")
}

func parseParameter(word string) parameter {
	word, isVariadic := strings.CutSuffix(word, "...")
	name, defaultText, hasEquals := strings.Cut(word, "=")
	switch {
	case isVariadic && hasEquals:
		return parameter{name: name, kind: variadicNamed}
	case isVariadic:
		return parameter{name: name, kind: variadicPositional}
	case !hasEquals:
		return parameter{name: name}
	}
	p := parameter{name: name, kind: optional}
	if number, err := strconv.ParseFloat(defaultText, 64); err == nil {
		p.defaultValue = number
	} else if text, err := strconv.Unquote(defaultText); err == nil {
		p.defaultValue = text
	} else if defaultText != "" {
		p.defaultValue = defaultText == "true"
	}
	return p
}

// Parameters returns the names of the non-variadic parameters, in order.
func (b *Builtin) Parameters() []string {
	var names []string
	for _, p := range b.parameters {
		if p.kind <= optional {
			names = append(names, p.name)
		}
	}
	return names
}

func (b *Builtin) String() string { return "builtin " + b.Signature }

func (b *Builtin) findParameter(name string) int {
	return slices.IndexFunc(b.parameters, func(p parameter) bool { return p.name == name && p.kind <= optional })
}

// Call runs the builtin. An error begins with the builtin's name, and a panic becomes an error.
func (b *Builtin) Call(env *Env, args Args) (result any, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case argumentPanic:
			err = cause.err
		default:
			err = fmt.Errorf("%w: %v", ErrInternal, cause)
		}
		if err != nil {
			result, err = nil, &CallError{b.Name, err}
		}
	}()
	if env.InModel && !b.Pure {
		return nil, errors.New("not allowed in a model, which cannot print, sample, read files or run a check")
	}
	c := &Call{Env: env, builtin: b, args: args}
	if err := c.bindArguments(); err != nil {
		return nil, err
	}
	if result, err = b.run(c); err != nil {
		return nil, err
	}
	return FromGo(result), nil
}

// ErrInternal is wrapped by the error for a panic in a builtin, which is a bug in wellposed.
var ErrInternal = errors.New("internal error")

// CallError prefixes an error with the name of the builtin.
type CallError struct {
	Name string
	Err  error
}

func (e *CallError) Error() string { return e.Name + ": " + e.Err.Error() }
func (e *CallError) Unwrap() error { return e.Err }

// bindArguments matches the arguments to the parameters, and fills argumentIndices and variadicIndices.
func (c *Call) bindArguments() error {
	parameters := c.builtin.parameters
	c.argumentIndices = c.indexBuffer[:0]
	for range parameters {
		c.argumentIndices = append(c.argumentIndices, -1)
	}
	c.variadicIndices = c.argumentIndices[len(parameters):]
	takesNames := slices.ContainsFunc(parameters, func(p parameter) bool { return p.kind == variadicNamed })
	next := 0
	for i := range c.args.Values {
		name, index := c.args.Name(i), next
		switch {
		case name != "":
			index = c.builtin.findParameter(name)
		case next == len(parameters) || parameters[next].kind == variadicNamed:
			return &ArgError{i, fmt.Errorf("too many positional arguments for %s", c.builtin.Signature)}
		case parameters[next].kind == variadicPositional:
			index = -1
		default:
			next++
		}
		switch {
		case index < 0 && name != "" && !takesNames:
			return &ArgError{i, fmt.Errorf("no argument is named %s%s", name, report.SuggestOrList(name, c.builtin.Parameters()))}
		case index < 0:
			c.variadicIndices = append(c.variadicIndices, i)
		case c.argumentIndices[index] >= 0:
			return &ArgError{i, fmt.Errorf("%s is given twice", parameters[index].name)}
		default:
			c.argumentIndices[index] = i
		}
	}
	for index, p := range parameters {
		if p.kind == required && c.argumentIndices[index] < 0 {
			return fmt.Errorf("%s is missing from %s", p.name, c.builtin.Signature)
		}
	}
	return nil
}
