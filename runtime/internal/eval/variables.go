package eval

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

// compiler translates statements to closures. Inside a model it also records the variables that the body reads and writes.
type compiler struct {
	machine *Machine
	model   *definition // the enclosing model or function; nil at the top level
	// loopDepth is the number of loops that enclose this point within it.
	loopDepth int
	// assignedLocals lists the locals that are definitely assigned at this point, and so shadow the script's variables.
	assignedLocals []string
	isAssigned     map[string]bool // assignedLocals as a set
}

// variable is a resolved name. In a model, a local that is not yet set falls back on the script's variable.
type variable struct {
	span          lang.Span
	local, global int // local is -1 if there is none
	model         *definition
	// The predefined value of an unset name: a constant, or else a builtin. Both may be nil.
	constant any
	builtin  *value.Builtin
}

// resolveVariable resolves a name that is read.
func (c *compiler) resolveVariable(span lang.Span) *variable {
	name := span.Text()
	v := &variable{span: span, local: -1, global: c.machine.internName(name), model: c.model, builtin: stdlib.Lookup(name)}
	if x, ok := Constants()[name]; ok {
		v.constant = x
	}
	if !c.isAssigned[name] {
		c.machine.markUsed(name)
	}
	if c.model == nil {
		return v
	}
	if slot, ok := c.model.locals[name]; ok {
		v.local = slot
	}
	if !c.isAssigned[name] && !slices.Contains(c.model.globals, v.global) {
		c.model.globals = append(c.model.globals, v.global)
	}
	return v
}

// resolveAssigned resolves a name that is assigned as a whole, and marks it as definitely assigned.
func (c *compiler) resolveAssigned(span lang.Span) *variable {
	if name := span.Text(); c.model != nil && !c.isAssigned[name] {
		c.assignedLocals, c.isAssigned[name] = append(c.assignedLocals, name), true
	}
	return c.resolveVariable(span)
}

// truncateAssigned keeps the first n assignedLocals. It ends a block, whose assignments may not be executed.
func (c *compiler) truncateAssigned(n int) {
	for _, name := range c.assignedLocals[n:] {
		delete(c.isAssigned, name)
	}
	c.assignedLocals = c.assignedLocals[:n]
}

// indeterminate is the value of a local that only one branch of a symbolic condition has set, or that the two have set
// to values of different sizes or types.
type indeterminate struct{}

// targetCell returns the cell that an assignment writes.
func (v *variable) targetCell(f *frame) *cell {
	if v.local >= 0 {
		return &f.locals[v.local]
	}
	return &f.scope.cells[v.global]
}

// sourceCell returns the cell that a read uses: the local if it is set, and otherwise the global.
func (v *variable) sourceCell(f *frame) *cell {
	if c := v.targetCell(f); c.value != nil {
		return c
	}
	return &f.scope.cells[v.global]
}

// accessMode says whether a reader retains a reference to a value. One that does not saves a copy at the next store.
type accessMode int

const (
	retainAccess accessMode = iota
	indexAccess             // copies the element, unless it is a table's column
	borrowAccess
)

func (v *variable) read(f *frame, mode accessMode) (any, error) {
	c := v.sourceCell(f)
	switch c.value.(type) {
	case nil:
		return v.readPredefined(f)
	case indeterminate:
		return nil, lang.Errorf(v.span, "whether %s is set, or its size, %w", v.span.Text(), value.ErrSymbolic)
	}
	if _, isTable := c.value.(*table.Table); mode == borrowAccess || mode == indexAccess && !isTable {
		return c.value, nil
	}
	return c.share(), nil
}

// Constants returns the predefined numbers, which a script's variable may shadow.
func Constants() map[string]float64 {
	return map[string]float64{"pi": math.Pi, "inf": math.Inf(1), "nan": math.NaN()}
}

func (v *variable) readPredefined(f *frame) (any, error) {
	if v.constant != nil {
		return v.constant, nil
	}
	if v.builtin != nil {
		return v.builtin, nil
	}
	name := v.span.Text()
	candidates := slices.AppendSeq(f.scope.Names(), maps.Keys(Constants()))
	if v.model != nil {
		for local, slot := range v.model.locals {
			if f.locals[slot].value != nil {
				candidates = append(candidates, local)
			}
		}
	}
	return nil, attachSpan(v.span, newUnknownNameError(name, report.Suggest(name, candidates)))
}

// resolveCallee returns the function that this name calls: a callable variable, or else the builtin.
func (v *variable) resolveCallee(f *frame) (value.Callable, error) {
	current := v.sourceCell(f).value
	if function := value.AsCallable(current); function != nil {
		return function, nil
	}
	name := v.span.Text()
	switch {
	case v.builtin != nil:
		return v.builtin, nil
	case current != nil:
		return nil, fmt.Errorf("%s is %s, which cannot be called; write * for a product and [ ] for an index", name, value.Kind(current))
	}
	return nil, newUnknownNameError(name, report.Suggest(name, slices.Concat(f.scope.Names(), stdlib.Names())))
}

var errUnknownName = errors.New("unknown name")

func newUnknownNameError(name, hint string) error {
	return fmt.Errorf("%w %s%s", errUnknownName, name, hint)
}
