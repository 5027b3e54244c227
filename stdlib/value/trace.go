package value

import (
	"errors"
	"hash/maphash"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Trace is a model being compiled.
type Trace struct {
	*tape.Builder
	// BranchDepth is the number of enclosing symbolic conditions, whose two branches are both being traced.
	BranchDepth int
	// Text encodes the labels that the model compares or selects.
	Text *model.TextCoding
	// CovariateUsedAsText is the index of a covariate that was traced as a number and then used as text, or -1.
	CovariateUsedAsText int
	// HasSymbolicCollections is true once there is a SymbolicText, a SymbolicTable or a Subset. Few builtins support those,
	// and the others reject them as they reject any value of the wrong kind, without ErrSymbolic.
	HasSymbolicCollections bool
	// HasLoops is true once a loop of the language has run.
	HasLoops bool

	branches    []branch // that enclose the code being traced
	branchCount int
	freeSymbols []Symbol
	tables      map[uint64]internedTable // by the hash of the values
	hashSeed    maphash.Seed
}

// NewTrace starts compiling a model with the given numbers of inputs and covariates.
func NewTrace(inputs, covariates int) *Trace {
	return &Trace{Builder: tape.NewBuilder(inputs, covariates), Text: &model.TextCoding{}, CovariateUsedAsText: -1}
}

// And records the conjunction of two booleans.
func (t *Trace) And(a, b tape.Node) tape.Node { return t.Apply(tape.Select, a, b, t.Const(0)) }

// Not records the negation of a boolean.
func (t *Trace) Not(a tape.Node) tape.Node { return t.Apply(tape.Select, a, t.Const(0), t.Const(1)) }

// branch is the condition under which the code being traced is reached: node, or the result of getCondition if that is set.
type branch struct {
	id           int
	node         tape.Node
	isNegated    bool
	getCondition func() tape.Node
}

// PushBranch marks the code that is traced next as reached only where condition holds, until PopBranch. It does not allocate.
func (t *Trace) PushBranch(condition tape.Node) (id int) {
	t.BranchDepth++
	t.branchCount++
	t.branches = append(t.branches, branch{id: t.branchCount, node: condition})
	return t.branchCount
}

// NegateBranch moves from the then part of a branch to its else part.
func (t *Trace) NegateBranch(id int) {
	t.branches[slices.IndexFunc(t.branches, func(b branch) bool { return b.id == id })].isNegated = true
}

// PopBranch ends a branch, which need not be the innermost.
func (t *Trace) PopBranch(id int) {
	t.BranchDepth--
	t.branches = slices.DeleteFunc(t.branches, func(b branch) bool { return b.id == id })
}

// EnterBranch is PushBranch for a condition that is recorded only when it is needed.
func (t *Trace) EnterBranch(getCondition func() tape.Node) (leave func()) {
	id := t.PushBranch(0)
	t.branches[len(t.branches)-1].getCondition = getCondition
	return func() { t.PopBranch(id) }
}

// RecordPathCondition returns the node that is 1 at the points that reach the code being traced, and 0 at the others.
func (t *Trace) RecordPathCondition() tape.Node {
	isReached := t.Const(1)
	for _, b := range t.branches {
		if b.getCondition != nil {
			b.node = b.getCondition()
		} else if b.isNegated {
			b.node = t.Not(b.node)
		}
		isReached = t.And(isReached, t.Apply(tape.IsTrue, b.node))
	}
	return isReached
}

// Symbol returns the script value of a node. Every traced operation creates one, so they are allocated in batches.
func (t *Trace) Symbol(node tape.Node, isBoolean bool) *Symbol {
	if len(t.freeSymbols) == 0 {
		t.freeSymbols = make([]Symbol, 128)
	}
	s := &t.freeSymbols[0]
	*s, t.freeSymbols = Symbol{t, node, isBoolean}, t.freeSymbols[1:]
	return s
}

// Symbol is a number or a boolean that depends on a model's arguments.
type Symbol struct {
	Trace     *Trace
	Node      tape.Node
	IsBoolean bool
}

// ErrSymbolic is wrapped by every error that occurs only because a value is symbolic. The model is then evaluated as a
// black box.
var ErrSymbolic = errors.New("depends on an input")

// IsSymbolic reports whether v depends on the arguments of a model being traced.
func IsSymbolic(v any) bool {
	switch v.(type) {
	case *Symbol, *Array, *SymbolicDistribution, *SymbolicText, *SymbolicTable, *Subset:
		return true
	}
	return false
}

// FindTrace returns the trace of the first symbolic array, text, table or slice among values, or nil.
func FindTrace(values ...any) *Trace {
	for _, v := range values {
		switch v := v.(type) {
		case *Symbol:
			return v.Trace
		case *Array:
			return v.Trace
		case *SymbolicText:
			return v.codes.Trace
		case *SymbolicTable:
			return v.trace
		case *Subset:
			return v.Trace
		case Slice:
			if trace := FindTrace(v.From, v.To); trace != nil {
				return trace
			}
		}
	}
	return nil
}

// PartitionInputs moves the elements that depend on a model's inputs to the front, and also returns their original indices.
func (a Array) PartitionInputs() (_ Array, indices []int) {
	var inputs, others []tape.Node
	for i, node := range a.Nodes {
		if a.Trace.DependsOnInput(node) {
			inputs, indices = append(inputs, node), append(indices, i)
		} else {
			others = append(others, node)
		}
	}
	a.Nodes = append(inputs, others...)
	return a, indices
}
