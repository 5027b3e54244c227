package eval

import (
	"slices"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/value"
)

// target is the left side of an assignment: a variable, and a path of subscripts and fields into it.
type target struct {
	*variable
	path []pathStep
	// operator is set for a compound assignment, such as +=, to an element. The indices are evaluated only once, since
	// one may be a random draw.
	operator     func(old, v any) (any, error)
	operatorSpan lang.Span
}

// pathStep is one [indices] or .field.
type pathStep struct {
	span    lang.Span
	indices []expression
}

func (c *compiler) compileTarget(e *lang.Expr) target {
	if e.Kind == lang.Name {
		return target{variable: c.resolveVariable(e.Span)}
	}
	t, last := c.compileTarget(e.Args[0]), pathStep{e.Span, c.compileExpressions(e.Args[1:])}
	if e.Kind == lang.Field {
		var name any = e.Text
		last.indices = []expression{func(*frame) (any, error) { return name, nil }}
	}
	t.path = append(t.path, last)
	return t
}

// consumeOverride reports whether an override replaces this assignment. Only the first assignment is replaced.
func (t *target) consumeOverride(f *frame) bool {
	return t.path == nil && t.local < 0 && f.scope.consumeOverride(t.global)
}

func (c *compiler) compileAssign(s *lang.Assign) statement {
	right, operator := s.Value, strings.TrimSuffix(s.Operator.Text(), "=")
	if operator != "" && s.Targets[0].Kind == lang.Name {
		right = &lang.Expr{Kind: lang.Binary, Span: s.Operator, Text: operator, Args: []*lang.Expr{s.Targets[0], s.Value}}
	}
	source, targets := c.compileExpression(right), make([]target, len(s.Targets))
	for i, e := range s.Targets {
		if e.Kind == lang.Name {
			targets[i].variable = c.resolveAssigned(e.Span)
		} else {
			targets[i] = c.compileTarget(e)
			targets[i].operator, targets[i].operatorSpan = value.LookupOperator(operator), s.Operator
		}
	}
	if len(targets) > 1 {
		return compileUnpack(s, targets, source)
	}
	t := &targets[0]
	if t.path == nil && operator == "" && right.Kind == lang.Call && right.Text == "append" {
		return t.compileAppend(source)
	}
	return func(f *frame) error {
		if operator == "" && t.consumeOverride(f) {
			return nil
		}
		v, err := source(f)
		if err != nil {
			return err
		}
		return t.store(f, v, true)
	}
}

// compileAppend compiles t = append(...). The variable keeps the spare capacity of the result for the next such statement.
func (t *target) compileAppend(call expression) statement {
	return func(f *frame) error {
		if t.consumeOverride(f) {
			return nil
		}
		outer, inner := f.env, *f.env
		if inner.AppendBuffer = t.targetCell(f).appendBuffer; inner.AppendBuffer == nil {
			inner.AppendBuffer = &value.AppendBuffer{}
		}
		f.env = &inner
		v, err := call(f)
		if f.env = outer; err == nil {
			t.targetCell(f).set(v, false)
			t.targetCell(f).appendBuffer = inner.AppendBuffer
		}
		return err
	}
}

// compileUnpack compiles an assignment to several targets. It is atomic: on an error, every target is restored.
func compileUnpack(s *lang.Assign, targets []target, source expression) statement {
	return func(f *frame) error {
		v, err := source(f)
		if err != nil {
			return err
		}
		if n, ok := value.Len(v); !ok || n != len(targets) {
			return lang.Errorf(s.Value.FirstSpan(), "cannot unpack %s into %d variables", value.Kind(v), len(targets))
		}
		before := make([]cell, len(targets))
		for i, t := range targets {
			before[i] = *t.targetCell(f)
		}
		for i, t := range targets {
			item, err := value.Index(v, float64(i))
			if err == nil && !t.consumeOverride(f) {
				err = t.store(f, item, false)
			}
			if err != nil {
				for j, t := range slices.Backward(targets) {
					t.targetCell(f).set(before[j].value, false)
				}
				return err
			}
		}
		return nil
	}
}

// store assigns v. inPlace allows an owned array to be mutated instead of copied.
func (t *target) store(f *frame, v any, inPlace bool) error {
	if t.path == nil {
		t.targetCell(f).set(v, false)
		return nil
	}
	indices := make([]any, 0, 4) // the indices of all steps, concatenated
	for _, s := range t.path {
		for _, evaluateIndex := range s.indices {
			index, err := evaluateIndex(f)
			if err != nil {
				return err
			}
			indices = append(indices, index)
		}
	}
	container, err := t.read(f, borrowAccess)
	if err == nil && t.operator != nil {
		v, err = t.applyOperator(container, indices, v)
	}
	if err != nil {
		return err
	}
	c, column := t.targetCell(f), ""
	if len(t.path) == 2 && len(t.path[0].indices) == 1 {
		column, _ = indices[0].(string)
	}
	owned := inPlace && c.owned
	if container, err = storeAtPath(container, t.path, indices, v, owned, owned && column != "" && column == c.ownedColumn); err != nil {
		return err
	}
	c.set(container, true)
	c.ownedColumn = column
	return nil
}

// applyOperator returns operator(old, v), where old is the element of part at the end of the path.
func (t *target) applyOperator(part any, indices []any, v any) (_ any, err error) {
	for _, s := range t.path {
		if part, err = value.Index(part, indices[:len(s.indices)]...); err != nil {
			return nil, attachSpan(s.span, err)
		}
		indices = indices[len(s.indices):]
	}
	v, err = t.operator(part, v)
	return v, attachSpan(t.operatorSpan, err)
}

// storeAtPath stores v at the end of path. owned allows container to be mutated, and partOwned its element at path[0].
func storeAtPath(container any, path []pathStep, indices []any, v any, owned, partOwned bool) (any, error) {
	first, rest := indices[:len(path[0].indices)], indices[len(path[0].indices):]
	if len(path) > 1 {
		part, err := value.Index(container, first...)
		if err != nil {
			return nil, attachSpan(path[0].span, err)
		}
		if v, err = storeAtPath(part, path[1:], rest, v, partOwned, false); err != nil {
			return nil, err
		}
	}
	container, err := value.Store(container, first, v, owned)
	return container, attachSpan(path[0].span, err)
}
