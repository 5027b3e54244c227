package golang

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"sync"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/value"
)

// undefinedNamePattern captures the name in a go/types error about a missing declaration or method.
const undefinedNamePattern = `^undefined: ([\pL_][\pL\pN_]*)$|\.([\pL_][\pL\pN_]*) undefined \(|\(missing method ([\pL_][\pL\pN_]*)\)`

// vetDeclaration checks a new declaration. It ignores errors in its dependencies, and names that its script defines later.
func (s *Session) vetDeclaration(env *value.Env, p *fragment) error {
	u := s.collectUnit(p)
	c, err := s.checkUnit(env, u)
	if err != nil {
		return err
	}
	if len(c.typeErrors) == 0 && p.kind == functionKind && c.Entry.Type.TypeParams == nil {
		c.warnIntegerDivision(env)
		p.program, err = c.buildProgram()
		return err
	}
	undefined := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(undefinedNamePattern) })
	c.typeErrors = slices.DeleteFunc(c.typeErrors, func(f typeError) bool {
		if match := undefined().FindStringSubmatch(f.err.Error()); match != nil && isDefinedLater(p.code, match[1]+match[2]+match[3]) {
			return true
		}
		return f.partIndex != 0
	})
	if len(c.typeErrors) == 0 {
		c.warnIntegerDivision(env)
	}
	return c.firstError()
}

// isDefinedLater reports, by a text search, whether the script defines name after code.
func isDefinedLater(code lang.Span, name string) bool {
	pattern := fmt.Sprintf(`(?m)(\bfunc\s*(\([^)]*\)\s*)?|\b(type|const|var|model)\s+)%s[^\pL\pN_]|^\s*%[1]s\s*:?=`, name)
	return regexp.MustCompile(pattern).MatchString(code.Source.Text[code.End:])
}

// warnIntegerDivision warns of each constant integer division in the entry that truncates before conversion to a float.
func (c *checker) warnIntegerDivision(env *value.Env) {
	ast.PreorderStack(c.Files[0], nil, func(n ast.Node, stack []ast.Node) bool {
		x, ok := n.(*ast.BinaryExpr)
		if !ok || x.Op != token.QUO || c.Info.Types[x].Value == nil {
			return true
		}
		a, b := c.Info.Types[x.X].Value, c.Info.Types[x.Y].Value
		if a == nil || b == nil || constant.Sign(b) == 0 || constant.Compare(c.Info.Types[x].Value, token.EQL, constant.BinaryOp(a, token.QUO, b)) ||
			constant.ToInt(a).Kind() != constant.Int || constant.ToInt(b).Kind() != constant.Int || constant.ToInt(c.Info.Types[x].Value).Kind() != constant.Int {
			return true
		}
		for _, outer := range slices.Backward(append(stack, n)) {
			e, ok := outer.(ast.Expr)
			if !ok || c.Info.Types[e].Value == nil {
				break
			}
			if basic, ok := c.Info.TypeOf(e).Underlying().(*types.Basic); ok && basic.Info()&(types.IsFloat|types.IsComplex) != 0 {
				fmt.Fprintf(env.Stderr, "%v: warning: %s is %v in Go, since it divides integers; write float64(%s)/%s to keep the fraction\n",
					c.spanAt(x.Pos()), formatExpression(x), c.Info.Types[x].Value, formatExpression(x.X), formatExpression(x.Y))
				break
			}
		}
		return true
	})
}

func formatExpression(x ast.Expr) string { return rewrite.StripMarkers(types.ExprString(x)) }
