package rewrite

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"strings"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

func (r *rewriter) lowerBinary(x *ast.BinaryExpr) string {
	if isBasicKind(r.typeOf(x), types.IsBoolean) {
		return r.lowerBoolean(x)
	}
	a, b := r.lowerOperand(x.X), r.lowerOperand(x.Y)
	a.t = r.typeOf(x)
	return r.emitArithmetic(x.Op, a, b)
}

// lowerBoolean materializes the value of a condition.
func (r *rewriter) lowerBoolean(x ast.Expr) string {
	result, end := r.emitVariable(boolType, ""), r.newName("L")
	r.lowerCondition(x, false, end)
	r.emitf("%s = true", result)
	r.emitLabel(end)
	return r.emitCast(operand{result, boolType}, r.typeOf(x))
}

// isConstant reports whether an operand's text came from lowerConstant.
func isConstant(o operand) bool {
	name, _, converted := strings.Cut(o.text, "(")
	return converted && types.Universe.Lookup(name) != nil && name != "len" && name != "cap"
}

func (r *rewriter) emitArithmetic(op token.Token, a, b operand) string {
	switch {
	case op == token.SHL || op == token.SHR:
		a, b = r.copyToTemporary(a), r.copyToTemporary(b)
		if !isBasicKind(b.t, types.IsUnsigned) {
			r.recordPositionOnce(r.statementPos)
			r.emitf("if %s < 0 { %s() }", b.text, r.linkMachineFunc("shift", func(*machine.Machine) any {
				return func() { panic(errors.New("runtime error: negative shift amount")) }
			}))
		}
		return r.emitVariable(a.t, fmt.Sprintf("%s %s %s", a.text, op, r.emitCast(b, types.Typ[types.Uint64])))
	case isBasicKind(a.t, types.IsString):
		a, b = r.copyToTemporary(a), r.copyToTemporary(b)
		r.emitAbortIf(fmt.Sprintf("len(%s) + len(%s) > %d", a.text, b.text, 8*num.MaxSize), model.Fatal(errors.New("the string is past the limit of 1 GiB")))
	case isBasicKind(a.t, types.IsInteger) && (op == token.QUO || op == token.REM) && !isConstant(b):
		r.recordPositionOnce(r.statementPos)
	case op == token.QUO && isConstant(b) && strings.Contains(b.text, "(0e+00)"), isConstant(a) && isConstant(b):
		b = r.copyToTemporary(b)
	}
	return fmt.Sprintf("(%s %s %s)", a.text, op, b.text)
}

// lowerComparison returns a condition for emitJumpIf.
func (r *rewriter) lowerComparison(x *ast.BinaryExpr) string {
	a, b := r.lowerOperand(x.X), r.lowerOperand(x.Y)
	for _, side := range [][2]ast.Expr{{x.X, x.Y}, {x.Y, x.X}} {
		if r.Info.Types[side[0]].IsNil() {
			other := map[ast.Expr]operand{x.X: a, x.Y: b}[side[1]]
			return negateIf(x.Op == token.NEQ, r.emitNilTest(other))
		}
	}
	return r.emitComparison(x.Op, a, b)
}

func negateIf(negated bool, variable string) string {
	if negated {
		return "!" + variable
	}
	return variable
}

func (r *rewriter) emitNilTest(o operand) string {
	return r.emitHelperValue(boolType, func(_ *machine.Machine, in []reflect.Value) reflect.Value { return reflect.ValueOf(in[0].IsNil()) }, o)
}

func (r *rewriter) emitComparison(op token.Token, a, b operand) string {
	_, aBasic := a.t.Underlying().(*types.Basic)
	_, bBasic := b.t.Underlying().(*types.Basic)
	switch {
	case isNil(b.t):
		return r.emitNilTest(a)
	case aBasic && bBasic:
		if isConstant(a) && isConstant(b) || isBasicKind(a.t, types.IsBoolean) {
			a, b = r.copyToTemporary(a), r.copyToTemporary(b)
		}
		return fmt.Sprintf("%s %s %s", a.text, op, b.text)
	case types.IsInterface(a.t) || types.IsInterface(b.t):
		a, b = operand{r.emitConversion(a, anyType), anyType}, operand{r.emitConversion(b, anyType), anyType}
	default:
		b = operand{r.emitConversion(b, a.t), a.t}
	}
	r.recordPositionOnce(r.statementPos)
	return negateIf(op == token.NEQ, r.emitHelperValue(boolType, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
		return reflect.ValueOf(in[0].Interface() == in[1].Interface())
	}, a, b))
}
