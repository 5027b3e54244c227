package value

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// SymbolicText is a string or a list of labels that depends on a model's arguments.
type SymbolicText struct {
	codes Array // by the TextCoding of its Trace
}

// KindName describes the value as Kind does.
func (t *SymbolicText) KindName() string {
	if t.codes.Rank == 0 {
		return "a string"
	}
	return fmt.Sprintf("a list of %d", t.codes.Rows)
}

// NewTextCovariate returns the script value of the text covariate name, whose code is node.
func (t *Trace) NewTextCovariate(name string, node tape.Node) *SymbolicText {
	t.HasSymbolicCollections = true
	isCode := t.And(t.Apply(tape.LessEqual, t.Const(model.FirstLabelCode), node), t.Apply(tape.Less, node, t.Const(model.LastLabelCode)))
	return &SymbolicText{Array{Size: Size{0, 1, 1}, Nodes: []tape.Node{t.Require(isCode, node, model.NewNotTextError(name))}, Trace: t}}
}

// encodeText returns the codes of a string or a list of labels, which may be symbolic.
func (t *Trace) encodeText(v any) (Array, bool) {
	if text, ok := v.(*SymbolicText); ok {
		return text.codes, true
	}
	labels, ok := Texts(v)
	if !ok {
		return Array{}, false
	}
	t.HasSymbolicCollections = true
	codes := Array{Size: VectorOf(len(labels)), Numbers: t.Text.Encode(labels...)}
	if _, isString := v.(string); isString {
		codes.Rank = 0
	}
	return codes, true
}

// IsString reports whether v is one string, which may be symbolic.
func IsString(v any) bool {
	text, isSymbolic := v.(*SymbolicText)
	_, isString := v.(string)
	return isString || isSymbolic && text.codes.Rank == 0
}

// EncodeString returns the code of a string, which may be symbolic, in the coding of another model.
func EncodeString(v any, coding *model.TextCoding) any {
	text, isSymbolic := v.(*SymbolicText)
	if !isSymbolic {
		return coding.Encode(v.(string))[0]
	}
	t, source := text.codes.Trace, text.codes.Trace.Text
	signature := model.Signature{Name: "text", Covariates: []string{"code"}, Outputs: []string{"code"}}
	recode := model.Func(signature, "a string "+ErrSymbolic.Error(), func(_ context.Context, _, d, y []float64) error {
		if label, isCode := source.Decode(d[0]); isCode {
			y[0] = coding.Encode(label)[0]
		} else {
			y[0] = math.NaN()
		}
		return nil
	})
	return t.Symbol(t.Call(recode, nil, text.codes.Nodes)[0], false)
}

// RequestText sets CovariateUsedAsText if v is a covariate of a model being traced.
func RequestText(v any) {
	if symbol, ok := v.(*Symbol); ok {
		symbol.Trace.CovariateUsedAsText = slices.Index(symbol.Trace.Covariates(), symbol.Node)
	}
}

func isText(v any) bool {
	switch v.(type) {
	case string, List, *SymbolicText:
		return true
	}
	return false
}

func compareTexts(op tape.Op, a, b any) (Array, error) {
	if trace := FindTrace(a, b); trace != nil {
		return trace.compareTexts(op, a, b)
	}
	left, leftOK := Texts(a)
	right, rightOK := Texts(b)
	if !leftOK || !rightOK || op != tape.Equal {
		return Array{}, newTextComparisonError(a, b)
	}
	_, leftIsScalar := a.(string)
	_, rightIsScalar := b.(string)
	result := Array{Size: VectorOf(len(left))}
	switch {
	case leftIsScalar && rightIsScalar:
		result.Rank = 0
	case len(left) == 1:
		result.Size = VectorOf(len(right))
	case len(right) != 1 && len(right) != len(left):
		return Array{}, fmt.Errorf("the sizes differ: %s and %s", Kind(a), Kind(b))
	}
	result.Numbers = make([]float64, result.Len())
	for i := range result.Numbers {
		result.Numbers[i] = boolToFloat(left[min(i, len(left)-1)] == right[min(i, len(right)-1)])
	}
	return result, nil
}

func (t *Trace) compareTexts(op tape.Op, a, b any) (Array, error) {
	left, leftOK := t.encodeText(a)
	right, rightOK := t.encodeText(b)
	if leftOK && rightOK && op == tape.Equal {
		return applyToArrays(op, []any{left.Value(), right.Value()})
	}
	if op == tape.Equal {
		RequestText(a)
		RequestText(b)
	}
	return Array{}, newTextComparisonError(a, b)
}

func newTextComparisonError(a, b any) error {
	return fmt.Errorf("cannot compare %s with %s; text can only be tested with == and != against text", Kind(a), Kind(b))
}
