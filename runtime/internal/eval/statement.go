package eval

import (
	"slices"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/value"
)

// statement is a compiled statement.
type statement func(f *frame) error

func (c *compiler) compileBlock(list []lang.Statement) statement {
	defer c.truncateAssigned(len(c.assignedLocals))
	compiled := make([]statement, len(list))
	for i, s := range list {
		compiled[i] = c.compileStatement(s)
	}
	return func(f *frame) error {
		for _, s := range compiled {
			if err := s(f); err != nil || f.exit != running {
				return err
			}
		}
		return nil
	}
}

func (c *compiler) compileStatement(s lang.Statement) statement {
	switch s := s.(type) {
	case *lang.Assign:
		return c.compileAssign(s)
	case *lang.ExprStatement:
		run := c.compileExprStatement(s.Value)
		return func(f *frame) error { _, err := run(f); return err }
	case *lang.For:
		return c.compileFor(s)
	case *lang.While:
		return c.compileWhile(s)
	case *lang.Jump:
		return c.compileJump(s)
	case *lang.Function:
		return c.compileFunction(s)
	case *lang.If:
		return c.compileIf(s)
	case *lang.Assert:
		return c.compileAssert(s)
	case *lang.Include:
		return c.compileInclude(s)
	case *lang.Model:
		return c.compileModel(s)
	case *lang.Return:
		return c.compileReturn(s)
	default:
		code := s.(*lang.Go).Code
		return func(f *frame) error { _, err := c.machine.host.RunGo(f.env, code); return err }
	}
}

func evaluateAll(f *frame, list []expression) ([]any, error) {
	values := make([]any, len(list))
	for i, e := range list {
		var err error
		if values[i], err = e(f); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (c *compiler) compileExpressions(list []*lang.Expr) []expression {
	compiled := make([]expression, len(list))
	for i, e := range list {
		compiled[i] = c.compileExpression(e)
	}
	return compiled
}

// evaluateCondition returns a bool or a *Symbol. A mask of length 1 is accepted, since a result's fields are vectors.
func evaluateCondition(f *frame, run expression, span lang.Span) (any, error) {
	v, err := run(f)
	if _, isBool := v.(bool); isBool || err != nil {
		return v, err
	}
	if err := value.CheckBoolean(v); err != nil {
		return nil, attachSpan(span, err)
	} else if _, isSymbol := v.(*value.Symbol); isSymbol {
		return v, nil
	}
	mask, isArray := value.ArrayOf(value.UnwrapSingleRow(v))
	if !isArray {
		return nil, attachSpan(span, value.ErrSubsetLength)
	} else if mask.Len() != 1 {
		return nil, lang.Errorf(span, "the condition is %s; reduce it with all() or any()", value.Kind(v))
	}
	return mask.Element(0), nil
}

func (c *compiler) compileIf(s *lang.If) statement {
	test, span, then, otherwise := c.compileExpression(s.Condition), s.Condition.FirstSpan(), c.compileBlock(s.Then), c.compileBlock(s.Else)
	return func(f *frame) error {
		condition, err := evaluateCondition(f, test, span)
		if err != nil {
			return err
		}
		return f.runBranch(span, condition, then, otherwise)
	}
}

func (c *compiler) compileAssert(s *lang.Assert) statement {
	test := c.compileExpression(s.Condition)
	var message expression = func(*frame) (any, error) {
		return strings.Join(strings.Fields(s.Span.Text())[1:], " "), nil
	}
	if s.Message != nil {
		message = c.compileExpression(s.Message)
	}
	return func(f *frame) error {
		v, err := test(f)
		if err != nil {
			return err
		}
		if err := value.CheckBoolean(v); err != nil {
			return attachSpan(s.Condition.FirstSpan(), err)
		}
		if mask, _ := value.ArrayOf(v); value.IsSymbolic(v) {
			return lang.Errorf(s.Span, "an assert %w", value.ErrSymbolic)
		} else if !slices.Contains(mask.Numbers, 0) {
			return nil
		}
		text, err := message(f)
		if err != nil {
			return err
		}
		return &lang.Error{Span: s.Span, Err: &AssertionError{value.Format(text)}}
	}
}

func (c *compiler) compileInclude(s *lang.Include) statement {
	path, span := c.compileExpression(s.Path), s.Path.FirstSpan()
	return func(f *frame) error {
		v, err := path(f)
		if err != nil {
			return err
		}
		name, ok := v.(string)
		if !ok {
			return lang.Errorf(span, "include takes a path as a string, not %s", value.Kind(v))
		}
		return attachSpan(span, c.machine.host.Include(f.env, name))
	}
}

func (c *compiler) compileReturn(s *lang.Return) statement {
	values := c.compileExpressions(s.Values)
	isFunction := c.model.isFunction
	c.model.outputs = s.Names
	return func(f *frame) error {
		results, err := evaluateAll(f, values)
		if err != nil {
			return err
		}
		for i, v := range results {
			if _, ok := value.SizeOf(value.Unpad(v)); !ok && !isFunction {
				return lang.Errorf(s.Values[i].FirstSpan(), "a model returns numbers, not %s", value.Kind(v))
			}
		}
		f.exit, f.results = returnExit, results
		return nil
	}
}
