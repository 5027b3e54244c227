package rewrite

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// loopExit is a jump out of a loop body that has become a closure: from a label inside it to one of the enclosing func.
type loopExit struct{ innerLabel, outerLabel string }

// lowerRangeOverFunc calls the iterator with the loop's body as its yield func. A break, continue or return that leaves the
// body records its number and yields false, and is carried out once the iterator has returned.
func (r *rewriter) lowerRangeOverFunc(s *ast.RangeStmt, assignVariables func(...operand)) {
	r.rejectGotoOutOf(s.Body)
	iterator := r.copyToTemporary(r.lowerOperand(s.X))
	yieldType := iterator.t.Underlying().(*types.Signature).Params().At(0).Type()
	signature := yieldType.Underlying().(*types.Signature)
	outer, exitNumber := r.function, r.emitVariable(intType, "")
	inner, exits := r.newLoopBodyFunction()
	yield := r.emitClosure(r.eraseAll(signature.Params()), r.eraseAll(signature.Results()), func(parameters []string) []string {
		r.function = inner
		defer func() { r.function = outer }()
		continues, end := r.emitVariable(boolType, ""), r.newName("L")
		r.emitPoll()
		r.emitf("if %s != 0 { %s() }", exitNumber, r.linkMachineFunc("continued iteration", func(*machine.Machine) any {
			return func() {
				panic(errors.New("runtime error: range function continued iteration after function for loop body returned false"))
			}
		}))
		var values []operand
		for i, t := range listTypes(signature.Params()) {
			values = append(values, operand{parameters[i], t})
		}
		assignVariables(values...)
		r.lowerStatements(s.Body.List)
		r.emitLabel(inner.branchTargets[len(inner.branchTargets)-1].continueLabel)
		r.emitf("%s = true\ngoto %s", continues, end)
		for i, exit := range exits {
			r.emitLabel(exit.innerLabel)
			r.emitf("%s = %d\ngoto %s", exitNumber, i+1, end)
		}
		r.emitLabel(end)
		return []string{continues}
	})
	argument, emitRestore := r.emitConversion(operand{yield, signature}, yieldType), func() {}
	if !outer.countsDepth { // the iterator may be the enclosing func
		emitRestore = r.emitDepthIncrement()
		r.emitAbortIf(fmt.Sprintf("%s > %d", r.linkDepth(), value.MaxDepth), model.Fatal(value.ErrTooDeep))
	}
	r.recordPosition(s.X.Pos())
	r.emitNestedCall(iterator.text, r.Erase(iterator.t), []string{argument}, nil)
	emitRestore()
	r.emitPoll()
	for i, exit := range exits {
		r.emitJumpIf(fmt.Sprintf("%s == %d", exitNumber, i+1), true, exit.outerLabel)
	}
}

// newLoopBodyFunction returns a copy of the current func for the closure that holds the body of its innermost loop. Each
// label outside that body is replaced by the inner label of a loopExit.
func (r *rewriter) newLoopBodyFunction() (inner *function, exits []loopExit) {
	redirect := func(label string) string {
		if label == "" {
			return ""
		}
		exits = append(exits, loopExit{r.newName("L"), label})
		return exits[len(exits)-1].innerLabel
	}
	inner = new(*r.function)
	inner.exitLabel, inner.labels, inner.branchTargets = redirect(inner.exitLabel), map[types.Object]string{}, nil
	for _, targets := range r.function.branchTargets {
		inner.branchTargets = append(inner.branchTargets,
			&branchTargets{label: targets.label, breakLabel: redirect(targets.breakLabel), continueLabel: redirect(targets.continueLabel)})
	}
	inner.branchTargets[len(inner.branchTargets)-1].continueLabel = r.newName("L")
	return inner, exits
}

func (r *rewriter) rejectGotoOutOf(body *ast.BlockStmt) {
	for n := range ast.Preorder(body) {
		if jump, ok := n.(*ast.BranchStmt); ok && jump.Tok == token.GOTO {
			if target := r.Info.Uses[jump.Label].Pos(); target < body.Pos() || target >= body.End() {
				r.rejectf(jump, "in a script, goto cannot leave a loop that ranges over a func; use break")
			}
		}
	}
}
