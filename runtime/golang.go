package runtime

import (
	"context"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/eval"
	"github.com/wellposed/wellposed/runtime/internal/golang"
	"github.com/wellposed/wellposed/stdlib/value"
)

func (h host) RunGo(env *value.Env, code lang.Span) (any, error) {
	if h.golang == nil {
		h.golang = golang.New(h.machine, eval.Constants(), h.session.Permissions)
	}
	return h.golang.Run(env, code)
}

// EvalGo is Eval for plain Go: declarations and statements in any order, on the script's variables. If the last is an
// expression, its value is displayed and returned.
func (in *Interpreter) EvalGo(ctx context.Context, code string) (any, error) {
	return in.runGuarded(ctx, func(env *value.Env) (any, error) {
		if len(code) > lang.MaxScript {
			return nil, lang.ErrTooLong
		}
		v, err := host{in}.RunGo(env, lang.Span{Source: &lang.Source{Name: "input", Text: code}, End: len(code)})
		if err != nil {
			return nil, err
		}
		in.history.add(&lang.Source{Text: "go {\n" + code + "\n}"}, false)
		if v != nil {
			host{in}.Display(v)
		}
		return v, nil
	})
}

func (in *Interpreter) runGoSource(env *value.Env, source *lang.Source) error {
	_, err := host{in}.RunGo(env, lang.Span{Source: source, End: len(source.Text)})
	if err == nil {
		in.history.add(source, len(in.includeStack) > 1)
	}
	return err
}

// IncompleteGo is Incomplete for the code of EvalGo.
func (*Interpreter) IncompleteGo(code string) bool { return golang.IsIncomplete(code) }
