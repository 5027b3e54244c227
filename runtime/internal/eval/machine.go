// Package eval compiles statements to closures, and runs their expressions on expr's virtual machine. The same code
// handles numbers and symbols, so a model is compiled to a tape by running its body once on symbols.
package eval

import (
	"errors"

	"github.com/expr-lang/expr/vm"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Host is the services that a Machine needs from the interpreter.
type Host interface {
	// RunGo runs Go code, and returns its last value if it has one.
	RunGo(env *value.Env, code lang.Span) (any, error)
	// Include runs another file.
	Include(env *value.Env, path string) error
	// Display shows the value of an expression statement at the top level.
	Display(v any)
}

// Machine holds a script's variables and runs its statements.
type Machine struct {
	Scope
	host Host
}

// New returns a machine without variables.
func New(host Host) *Machine {
	return &Machine{Scope{ids: map[string]int{}, overridden: map[int]bool{}, unused: map[string]bool{}}, host}
}

// Run runs statements, and returns the value of the last if it has one.
func (m *Machine) Run(env *value.Env, statements []lang.Statement) (last any, err error) {
	f := &frame{env: env, scope: &m.Scope}
	for _, statement := range statements {
		if err := env.Context.Err(); err != nil {
			return nil, err
		}
		c := &compiler{machine: m}
		switch s := statement.(type) {
		case *lang.ExprStatement:
			if last, err = c.compileExprStatement(s.Value)(f); err == nil && last != nil {
				m.host.Display(last)
			}
		case *lang.Go:
			last, err = m.host.RunGo(env, s.Code)
		default:
			last, err = nil, c.compileStatement(s)(f)
		}
		if err != nil {
			return nil, err
		}
	}
	return last, nil
}

// Evaluate returns the value of an expression, without displaying it.
func (m *Machine) Evaluate(env *value.Env, e *lang.Expr) (any, error) {
	return (&compiler{machine: m}).compileExpression(e)(&frame{env: env, scope: &m.Scope})
}

// frame is the state of the top level, or of one call of a model or a function.
type frame struct {
	env   *value.Env
	scope *Scope
	branchState
	// trace is that of the symbolic arguments, or nil.
	trace *value.Trace
	// endSpeculation is set once some points may have jumped. The rest of the body is then speculative.
	endSpeculation func()
	// maskedBranches is the stack of branches of mask conditions being evaluated, outermost first.
	maskedBranches []maskedBranch

	vms     []*vm.VM // one for each nesting level of lazy operands
	vmDepth int
}

// branchState is the part of a frame that each branch of a symbolic condition has its own copy of.
type branchState struct {
	locals []cell
	exit   exit
	// results has the values of the return that is in progress.
	results []any
	// jumps has the transfers that only some points have taken. locals and exit apply to the other points.
	jumps jumpList
}

// AssertionError is the cause of the error for a failed assert.
type AssertionError struct{ Message string }

func (e *AssertionError) Error() string { return "assertion failed: " + e.Message }

// maxCallers is the maximum number of enclosing calls that an error lists.
const maxCallers = 4

// attachSpan gives err the position span. If err already has a position, span is appended to its callers instead.
func attachSpan(span lang.Span, err error) error {
	if err == nil {
		return nil
	}
	for cause := err; ; cause = errors.Unwrap(cause) {
		switch cause := cause.(type) { //nolint:errorlint // any other wrapper adds text that must be kept
		case *value.CallError, *value.ArgError:
			continue
		case *lang.Error:
			n, inner := len(cause.Callers), *cause
			if n < maxCallers && span != cause.Span && (n == 0 || span != cause.Callers[n-1]) {
				inner.Callers = append(cause.Callers[:n:n], span)
			}
			return &inner
		}
		return &lang.Error{Span: span, Err: err}
	}
}
