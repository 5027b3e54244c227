package external

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// remoteModel is a model behind UM-Bridge servers, which compute its derivatives too.
type remoteModel struct {
	*client
	signature model.Signature
}

// Serve queries the servers for their model's sizes, and returns the model. It uses their derivatives if they have any,
// and finite differences otherwise.
func Serve(ctx context.Context, options ServerOptions) (model.Model, error) {
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	return newRemoteModel(ctx, c)
}

func newRemoteModel(ctx context.Context, c *client) (model.Model, error) {
	if err := c.describeModel(ctx); err != nil {
		return nil, err
	}
	m := &remoteModel{client: c}
	if err := m.buildSignature(); err != nil {
		return nil, err
	}
	if m.Support.Gradient || m.Support.ApplyJacobian {
		return m, nil
	}
	traits := model.Traits{BlackBox: "its server has no derivatives", Expensive: true, Precision: assumedPrecision}
	if c.FiniteDifferences {
		traits.BlackBox = "derivatives is false"
	}
	return model.BlackBox(m.signature, traits, func() model.Runner { return m.NewEvaluator() }), nil
}

// sumSizes returns the total length of some vectors, or -1 if a size is implausible.
func sumSizes(sizes []int) (sum int) {
	for _, size := range sizes {
		if size < 0 || size > 1<<20 {
			return -1
		}
		sum += size
	}
	return sum
}

func (m *remoteModel) buildSignature() error {
	p, q := sumSizes(m.InputSizes)-len(m.Covariates), sumSizes(m.OutputSizes)
	if p < 1 || q < 1 || m.Inputs != nil && len(m.Inputs) != p || m.Outputs != nil && len(m.Outputs) != q {
		return fmt.Errorf("%s takes vectors of sizes %v and gives %v, which does not fit the names given", m.Name, m.InputSizes, m.OutputSizes)
	}
	m.signature = model.Signature{Name: m.Name, Inputs: m.Inputs, Covariates: m.Covariates, Outputs: m.Outputs, Positional: m.Inputs == nil}
	if m.Inputs == nil {
		m.signature.Inputs = model.NumberedNames("x", p)
	}
	if m.Outputs == nil {
		m.signature.Outputs = model.NumberedNames("y", q)
	}
	return nil
}

func (m *remoteModel) Signature() model.Signature    { return m.signature }
func (m *remoteModel) Traits() model.Traits          { return model.Traits{Expensive: true} }
func (m *remoteModel) NewEvaluator() model.Evaluator { return &remoteEvaluator{remoteModel: m} }

type remoteEvaluator struct {
	*remoteModel
	outcomes []outcome
}

func (e *remoteEvaluator) Cause(i int) error { return e.outcomes[i].cause }

func (e *remoteEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

func (e *remoteEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	e.outcomes = make([]outcome, len(y[0]))
	err := parallel.NewPool(ctx, len(e.URLs)*e.Jobs).ForEach(len(e.outcomes), func(_, i int) error {
		outputs, err := e.evaluatePoint(ctx, d.Point(x.Point(nil, i), i), jacobian != nil)
		if e.outcomes[i] = (outcome{outputs, err}); errors.As(err, new(evaluationError)) {
			return nil
		}
		return err
	})
	if err == nil {
		copyOutcomes(slices.Concat(y, jacobian), e.outcomes)
	} else if isConnectionError(err) { // name the inputs that may have stopped the servers
		for i, o := range e.outcomes {
			if errors.Is(o.cause, errCrashed) {
				failure := model.Failure{Signature: e.signature, Inputs: x.Point(nil, i), Covariates: d.Point(nil, i), Cause: o.cause}
				return fmt.Errorf("every server is down, and %s", failure.Error()) // not wrapped, since it ends the study
			}
		}
	}
	return err
}

// evaluatePoint returns the outputs at a point, followed by their Jacobian if withJacobian is true.
func (m *remoteModel) evaluatePoint(ctx context.Context, point []float64, withJacobian bool) ([]float64, error) {
	if !vec.Finite(point) {
		return nil, evaluationError{errNonFiniteInput}
	}
	var body request
	for _, size := range m.InputSizes {
		body.Input, point = append(body.Input, point[:size]), point[size:]
	}
	var reply struct{ Output [][]*float64 }
	if err := m.evaluate(ctx, "Evaluate", body, &reply); err != nil {
		return nil, err
	}
	outputs, err := dereferenceNumbers(slices.Concat(reply.Output...), len(m.signature.Outputs))
	if err != nil || !withJacobian {
		return outputs, err
	}
	p, q := len(m.signature.Inputs), len(outputs)
	outputs = append(outputs, make([]float64, q*p)...)
	for out, rowCount := range m.OutputSizes {
		for in, columnCount := range m.InputSizes {
			top, left := sumSizes(m.OutputSizes[:out]), sumSizes(m.InputSizes[:in])
			if left >= p {
				break // the rest are covariates
			}
			body.OutWrt, body.InWrt = &out, &in
			if err := m.requestJacobianBlock(ctx, body, rowCount, columnCount, func(k, j int, derivative float64) {
				if left+j < p {
					outputs[q+(top+k)*p+left+j] = derivative
				}
			}); err != nil {
				return nil, err
			}
		}
	}
	return outputs, nil
}

// requestJacobianBlock obtains the Jacobian of one output vector with respect to one input vector, by rows or by
// columns, whichever are fewer.
func (m *remoteModel) requestJacobianBlock(ctx context.Context, body request, rowCount, columnCount int, set func(k, j int, derivative float64)) error {
	byRows := m.Support.Gradient && (rowCount <= columnCount || !m.Support.ApplyJacobian)
	endpoint, direction, requestCount, length := "ApplyJacobian", &body.Vec, columnCount, rowCount
	if byRows {
		endpoint, direction, requestCount, length = "Gradient", &body.Sens, rowCount, columnCount
	}
	for i := range requestCount {
		*direction = make([]float64, requestCount)
		(*direction)[i] = 1
		var reply struct{ Output []*float64 }
		if err := m.evaluate(ctx, endpoint, body, &reply); err != nil {
			return err
		}
		derivatives, err := dereferenceNumbers(reply.Output, length)
		if err != nil {
			return err
		}
		for other, derivative := range derivatives {
			if byRows {
				set(i, other, derivative)
			} else {
				set(other, i, derivative)
			}
		}
	}
	return nil
}

// dereferenceNumbers validates a reply's vector. C++ servers write NaN as null, which must not be read as 0.
func dereferenceNumbers(pointers []*float64, count int) ([]float64, error) {
	if len(pointers) != count || slices.Contains(pointers, nil) {
		return nil, evaluationError{fmt.Errorf("the server answered %s; expected %d finite numbers", report.FormatCount(len(pointers), "value"), count)}
	}
	values := make([]float64, count)
	for i, x := range pointers {
		values[i] = *x
	}
	return values, nil
}
