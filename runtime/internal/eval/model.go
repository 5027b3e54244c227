package eval

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// definition is a compiled model or function statement.
type definition struct {
	name       lang.Span
	isFunction bool
	parameters []parameter // the inputs, then the covariates; they are also the first locals
	inputCount int
	locals     map[string]int
	globals    []int    // IDs of the script's variables that the body may read
	outputs    []string // the variable names in its last return statement
	body       statement
	// frames pools the frames of finished calls, to reuse their locals and VMs.
	frames sync.Pool
}

type parameter struct {
	name         lang.Span
	length       expression // nil for a number
	defaultValue expression // nil if the argument is required
}

// closure is a definition with the scope whose variables it reads whenever it is used.
type closure struct {
	*definition
	scope *Scope
}

// Model is a model written in the language.
type Model struct {
	closure
	// compiled caches the tape. It is valid while the model's reachable variables have these versions.
	compiled *tape.Program
	versions []int
}

func (c *compiler) compileModel(s *lang.Model) statement {
	d := c.compileDefinition(&definition{name: s.Name, inputCount: len(s.Inputs)}, slices.Concat(s.Inputs, s.Covariates), s.Body)
	if d.outputs == nil {
		return func(*frame) error {
			return lang.Errorf(s.Name, "%s has no return; end its body with one, as in return y1, y2", s.Name.Text())
		}
	}
	return c.compileBinding(d, func(bound closure) any { return &Model{closure: bound} })
}

// compileDefinition completes d, and returns it.
func (c *compiler) compileDefinition(d *definition, parameters []lang.Parameter, body []lang.Statement) *definition {
	d.locals = map[string]int{}
	inner := &compiler{machine: c.machine, model: d, isAssigned: map[string]bool{}}
	for _, p := range parameters {
		compiled := parameter{name: p.Name}
		if p.Length != nil {
			compiled.length = inner.compileExpression(p.Length)
		}
		d.parameters = append(d.parameters, compiled)
	}
	for i, p := range parameters {
		if p.Default != nil {
			d.parameters[i].defaultValue = inner.compileExpression(p.Default)
		}
		d.declare(p.Name)
		inner.resolveAssigned(p.Name)
	}
	for _, name := range appendAssignedNames(nil, body) {
		d.declare(name)
	}
	d.body = inner.compileBlock(body)
	return d
}

// compileBinding returns the statement that assigns wrap's value for d to its name. Inside a function, d captures the
// values that the variables it reads have at that moment.
func (c *compiler) compileBinding(d *definition, wrap func(closure) any) statement {
	if c.model == nil {
		v := c.resolveVariable(d.name)
		return func(f *frame) error {
			v.targetCell(f).set(wrap(closure{d, f.scope}), false)
			return nil
		}
	}
	capturedSlots := map[int]int{} // by the ID of the name
	for name, slot := range c.model.locals {
		if id, known := c.machine.ids[name]; known && slices.Contains(d.globals, id) {
			capturedSlots[id] = slot
		}
	}
	for _, id := range d.globals {
		if !slices.Contains(c.model.globals, id) {
			c.model.globals = append(c.model.globals, id)
		}
	}
	v := c.resolveAssigned(d.name)
	return func(f *frame) error {
		scope, err := f.scope.freeze(f.env, d)
		for id, slot := range capturedSlots {
			switch local := f.locals[slot].share(); {
			case err != nil || local == nil:
			case value.IsSymbolic(local) || local == indeterminate{}:
				err = fmt.Errorf("a variable that %s captures %w", d.name.Text(), value.ErrSymbolic)
			default:
				scope.cells[id].value, err = freezeValue(f.env, local)
			}
		}
		if err != nil {
			return attachSpan(d.name, err)
		}
		defined := wrap(closure{d, scope})
		scope.cells[v.global].value = defined // for recursion
		v.targetCell(f).set(defined, false)
		return nil
	}
}

func (d *definition) declare(name lang.Span) {
	if _, known := d.locals[name.Text()]; !known {
		d.locals[name.Text()] = len(d.locals)
	}
}

// appendAssignedNames appends the variables that body may assign.
func appendAssignedNames(names []lang.Span, body []lang.Statement) []lang.Span {
	for _, statement := range body {
		switch s := statement.(type) {
		case *lang.Assign:
			for _, target := range s.Targets {
				names = append(names, target.FirstSpan())
			}
		case *lang.For:
			names = appendAssignedNames(append(names, s.Name), s.Body)
		case *lang.While:
			names = appendAssignedNames(names, s.Body)
		case *lang.If:
			names = appendAssignedNames(appendAssignedNames(names, s.Then), s.Else)
		case *lang.Model:
			names = append(names, s.Name)
		case *lang.Function:
			names = append(names, s.Name)
		}
	}
	return names
}

func (d *definition) describeKind() string {
	if d.isFunction {
		return "the function"
	}
	return "the model"
}

func (d *definition) parameterNames() []string {
	names := make([]string, len(d.parameters))
	for i, p := range d.parameters {
		names[i] = p.name.Text()
	}
	return names
}

func (m *Model) String() string {
	d := m.definition
	names := d.parameterNames()
	for i, p := range d.parameters {
		if p.length != nil {
			names[i] += "[]"
		}
	}
	list := strings.Join(names[:d.inputCount], ", ")
	if len(names) > d.inputCount {
		list += "; " + strings.Join(names[d.inputCount:], ", ")
	}
	return fmt.Sprintf("model %s(%s)", d.name.Text(), list)
}
