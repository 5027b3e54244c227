package lang

import (
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// convertNode converts expr's syntax tree of the skeleton to an Expr, and rejects the forms that the language lacks.
func (p *parser) convertNode(node ast.Node, depth int) (*Expr, error) {
	t := p.findToken(node.Location()).token
	if depth > maxChainLength {
		return nil, p.errorf(t, "%w", errChainTooLong)
	}
	e := &Expr{Span: p.span(t), Text: t.text}
	var children []ast.Node
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return e, p.convertLeaf(e, t)
	case *ast.UnaryNode:
		e.Kind, e.Text, children = Unary, normalizeOperator(n.Operator), []ast.Node{n.Node}
	case *ast.BinaryNode:
		e.Kind, e.Text, children = Binary, normalizeOperator(n.Operator), []ast.Node{n.Left, n.Right}
		if p.isChainLink(n) {
			if children = p.flattenChain(e, n); depth+len(e.Labels) > maxChainLength {
				return nil, p.errorf(t, "%w", errChainTooLong)
			}
		}
	case *ast.ConditionalNode:
		if n.Cond == n.Exp1 {
			return nil, p.errorf(t, "a conditional needs both branches: c ? a : b")
		}
		e.Kind, children = Conditional, []ast.Node{n.Cond, n.Exp1, n.Exp2}
	case *ast.ArrayNode:
		e.Kind, children = BracketLiteral, n.Nodes
	case *ast.CallNode:
		if _, named := n.Callee.(*ast.IdentifierNode); !named {
			return nil, p.errorf(t, "a field cannot be called; Go's packages and methods work in Go code, as in y := math.Exp(x)")
		}
		e.Kind, children = Call, p.extractLabels(e, n.Arguments)
	case *ast.MemberNode:
		if e.Kind, children = Field, []ast.Node{n.Node}; t.kind != nameToken {
			e.Kind, children = Index, append(children, n.Property)
		}
	case *ast.SliceNode:
		e.Kind, children = Slice, []ast.Node{n.Node, n.From, n.To}
	default:
		return nil, p.errorf(t, "unexpected %s", t.text)
	}
	e.Args = make([]*Expr, len(children))
	for i, child := range children {
		if child == nil {
			continue
		}
		var err error
		if e.Args[i], err = p.convertNode(child, depth+1); err != nil {
			return nil, err
		}
	}
	return p.normalizeNode(e, t)
}

func normalizeOperator(operator string) string {
	switch operator {
	case "&&":
		return "and"
	case "||":
		return "or"
	case "!":
		return "not"
	case "**":
		return "^"
	}
	return operator
}

func (p *parser) convertLeaf(e *Expr, t token) (err error) {
	switch {
	case t.kind == numberToken:
		if e.Value, err = strconv.ParseFloat(strings.ReplaceAll(t.text, "_", ""), 64); err != nil {
			return p.errorf(t, "%s overflows a float64, whose maximum is about 1.8e308", t.text)
		}
	case t.kind == stringToken:
		if e.Value, err = unquote(t.text); err != nil {
			return p.errorf(t, "%w", err)
		}
	case t.is("true") || t.is("false"):
		e.Value = t.is("true")
	default:
		e.Kind = Name
	}
	return nil
}

// extractLabels moves the names of named arguments to call.Labels, and returns the argument values.
func (p *parser) extractLabels(call *Expr, arguments []ast.Node) (values []ast.Node) {
	for _, argument := range arguments {
		_, isName := argument.(*ast.IdentifierNode)
		if label := p.findToken(argument.Location()); isName && label.isLabel {
			if call.Labels == nil {
				call.Labels = make([]Span, len(arguments))
			}
			call.Labels[len(values)] = p.span(label.token)
		} else {
			values = append(values, argument)
		}
	}
	if call.Labels != nil {
		call.Labels = call.Labels[:len(values)]
	}
	return values
}

// normalizeNode merges the skeleton's m[i][j] back into m[i, j], checks the order of arguments, and fixes precedence.
func (p *parser) normalizeNode(e *Expr, t token) (*Expr, error) {
	switch e.Kind {
	case Conditional:
		e.Span = e.FirstSpan()
	case Call:
		for i := 1; i < len(e.Labels); i++ {
			if e.Labels[i].Source == nil && e.Labels[i-1].Source != nil {
				return nil, Errorf(e.Args[i].FirstSpan(), "a positional argument cannot follow a named one")
			}
		}
	case Binary, Chain:
		return p.fixPrecedence(e)
	case Slice:
		e = &Expr{Kind: Index, Span: e.Span, Args: []*Expr{e.Args[0], {Kind: Slice, Span: e.Span, Args: e.Args[1:]}}}
	}
	if e.Kind == Index && t.is(",") {
		e.Args[0].Args = append(e.Args[0].Args, e.Args[1])
		return e.Args[0], nil
	}
	return e, nil
}

// isChainLink reports whether n is an && that expr inserted when it expanded a < b < c to a < b && b < c.
func (p *parser) isChainLink(n *ast.BinaryNode) bool {
	return n.Operator == "&&" && !p.findToken(n.Location()).is("&&")
}

// flattenChain makes e the Chain that n was expanded from, and returns its operands.
func (p *parser) flattenChain(e *Expr, n *ast.BinaryNode) (operands []ast.Node) {
	for more := true; more; {
		comparison := n
		if more = p.isChainLink(n); more {
			comparison, n = n.Right.(*ast.BinaryNode), n.Left.(*ast.BinaryNode)
		}
		operands, e.Labels = append(operands, comparison.Right), append(e.Labels, p.span(p.findToken(comparison.Location()).token))
	}
	operands = append(operands, n.Left)
	slices.Reverse(operands)
	slices.Reverse(e.Labels)
	e.Kind, e.Text = Chain, ""
	return operands
}

// fixPrecedence reassociates "not a < b" as not (a < b): expr binds not tighter than a sum or a comparison, as C does.
// It rejects a == b == c, which expr parses as (a == b) == c.
func (p *parser) fixPrecedence(e *Expr) (_ *Expr, err error) {
	left := e.Args[0]
	switch {
	case e.Text == "and" || e.Text == "or" || p.findDepth(left.Span) > p.findDepth(e.Span):
	case left.Kind == Unary && left.Span.Text() == "not":
		e.Args[0] = left.Args[0]
		left.Args[0], err = p.fixPrecedence(e)
		return left, err
	case left.isComparison() && e.isComparison():
		return nil, Errorf(e.Span, "== and != do not chain: join the comparisons with and, or put one in parentheses")
	}
	return e, nil
}

func (e *Expr) isComparison() bool {
	return e.Kind == Chain || e.Kind == Binary && slices.Contains([]string{"==", "!=", "<", "<=", ">", ">="}, e.Text)
}
