package lang

import "errors"

// The limits on a script.
const (
	MaxScript  = 16 << 20 // bytes
	MaxNesting = 200      // depth of nested brackets and blocks
	// maxChainLength limits a chain of operators or else-if branches, since later passes recurse over it.
	maxChainLength = 100_000
)

// The errors for a script that exceeds these limits.
var (
	ErrTooLong      = errors.New("the script exceeds the limit of 16 MiB")
	ErrTooNested    = errors.New("nesting exceeds the limit of 200 levels")
	errChainTooLong = errors.New("the expression exceeds the limit of 100,000 consecutive operators")
)

// Statement is one of *Assign, *ExprStatement, *For, *While, *Jump, *If, *Assert, *Include, *Model, *Function,
// *Return and *Go.
type Statement interface{ statement() }

// Assign is "targets = value", or one target with an operator such as +=.
type Assign struct {
	Targets  []*Expr // each a Name, under any number of Field and Index
	Operator Span
	Value    *Expr
}

// ExprStatement is an expression used as a statement.
type ExprStatement struct{ Value *Expr }

// For is "for Name in Iterable { Body }".
type For struct {
	Name     Span
	Iterable *Expr
	Body     []Statement
}

// While is "while Condition { Body }". Span is its keyword.
type While struct {
	Span      Span
	Condition *Expr
	Body      []Statement
}

// Jump is a break or a continue of the innermost loop.
type Jump struct{ IsContinue bool }

// If is a condition and its branches. An "else if" is an Else that contains one If.
type If struct {
	Condition  *Expr
	Then, Else []Statement
}

// Assert stops the script if its condition is false. Message may be nil.
type Assert struct {
	Span               Span
	Condition, Message *Expr
}

// Include runs another file.
type Include struct{ Path *Expr }

// Model defines a model. The form "= expr" has a Body of one Return, which names no outputs.
type Model struct {
	Name               Span
	Inputs, Covariates []Parameter
	Body               []Statement
}

// Function defines a function. The form "= expr" has a Body of one Return.
type Function struct {
	Name       Span
	Parameters []Parameter
	Body       []Statement
}

// Parameter is a model's input or covariate, or a function's parameter. Length is nil except for a model's vector, and
// Default except for a function's optional parameter.
type Parameter struct {
	Name            Span
	Length, Default *Expr
}

// Return ends a model or a function. Names has the name of each value that is a plain variable, and "" for the others.
type Return struct {
	Span   Span
	Values []*Expr
	Names  []string
}

// Go is Go code, in which any # comments have been blanked.
type Go struct{ Code Span }

func (*Assign) statement()        {}
func (*ExprStatement) statement() {}
func (*For) statement()           {}
func (*While) statement()         {}
func (*Jump) statement()          {}
func (*Function) statement()      {}
func (*If) statement()            {}
func (*Assert) statement()        {}
func (*Include) statement()       {}
func (*Model) statement()         {}
func (*Return) statement()        {}
func (*Go) statement()            {}

// Kind is the type of an expression node.
type Kind uint8

// The node types. Each comment describes the node's Args.
const (
	Literal        Kind = iota // none
	Name                       // none
	Unary                      // the operand of "-", "+" or "not"
	Binary                     // both operands; &&, || and ** are normalized to "and", "or" and "^"
	Chain                      // the operands of a < b <= c, of which each is evaluated once
	Conditional                // the condition and both branches
	Call                       // the arguments
	Field                      // the value that has the field
	Index                      // the value, then an index or a Slice for each dimension
	Slice                      // both ends, of which either may be nil
	BracketLiteral             // the elements
)

// Expr is an expression.
type Expr struct {
	Kind Kind
	// Span is the token that an error should point at.
	Span Span
	// Text is the name, the operator, the function or the field.
	Text string
	// Value is a Literal's float64, string or bool.
	Value any
	Args  []*Expr
	// Labels is nil, or has the name of each argument of a Call, with a zero Span for a positional one.
	// For a Chain it has the operators.
	Labels []Span
}

// FirstSpan returns the span of the expression's leftmost token.
func (e *Expr) FirstSpan() Span {
	for e.Kind == Binary || e.Kind == Chain || e.Kind == Conditional || e.Kind == Field || e.Kind == Index {
		e = e.Args[0]
	}
	return e.Span
}
