package value

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// The bounds on a specialization's caches. A cache that exceeds its bound is emptied.
const (
	maxCachedOperations = 20_000_000
	maxCachedEvaluators = 4096
	// variantOverhead is the fixed memory of one cached variant, in operations.
	variantOverhead = 200
)

// Specialization is a model whose structure depends on some covariates, as in zeros(n) or sort(own.TIME).
type Specialization struct {
	signature    model.Signature
	traits       model.Traits
	KeyColumns   []int // the indices of those covariates
	buildVariant func(ctx context.Context, d []float64) (model.Model, error)

	mutex          sync.Mutex
	variants       map[string]variant
	operationCount int
}

// variant is the model for one value of the fixed covariates, or the error with which all its evaluations fail.
type variant struct {
	model model.Model
	err   error
}

// NewSpecialization returns a model that calls buildVariant once for each distinct value of the covariates at keyColumns,
// on first use (partial evaluation). An error of buildVariant fails the evaluations at that value, unless it is fatal.
func NewSpecialization(signature model.Signature, traits model.Traits, keyColumns []int, buildVariant func(ctx context.Context, d []float64) (model.Model, error)) model.Model {
	traits.Linear = false // other variants may not be
	return &Specialization{signature: signature, traits: traits, KeyColumns: keyColumns, buildVariant: buildVariant, variants: map[string]variant{}}
}

func (s *Specialization) Signature() model.Signature { return s.signature }
func (s *Specialization) Traits() model.Traits       { return s.traits }

func (s *Specialization) NewEvaluator() model.Evaluator {
	return &variantEvaluator{Specialization: s, evaluators: map[string]model.Evaluator{}}
}

// getVariant returns the variant for the covariates d, whose fixed ones key encodes.
func (s *Specialization) getVariant(ctx context.Context, key string, d []float64) variant {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if cached, exists := s.variants[key]; exists {
		return cached
	}
	m, err := s.buildVariant(ctx, d)
	if ctx.Err() != nil {
		return variant{err: ctx.Err()}
	} else if err == nil && len(m.Signature().Outputs) != len(s.signature.Outputs) {
		err = model.NewOutputCountError(s.signature.Name, len(m.Signature().Outputs), len(s.signature.Outputs))
	}
	s.operationCount += variantOverhead
	if program, ok := m.(*tape.Program); ok && err == nil {
		s.operationCount += program.Len()
	}
	if s.operationCount > maxCachedOperations {
		s.variants, s.operationCount = map[string]variant{}, 0
	}
	s.variants[key] = variant{m, err}
	return s.variants[key]
}

// variantEvaluator groups the points of a block by variant.
type variantEvaluator struct {
	*Specialization
	evaluators map[string]model.Evaluator
	causes     map[int]error
}

func (e *variantEvaluator) Cause(i int) error { return e.causes[i] }

func (e *variantEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

// Jacobian computes only y if jacobian is nil.
func (e *variantEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	e.causes = nil
	var keys model.Block
	for _, j := range e.KeyColumns {
		keys = append(keys, d[j])
	}
	firstPoints, groups := keys.Distinct(len(y[0]))
	members := make([][]int, len(firstPoints))
	for i, group := range groups {
		members[group] = append(members[group], i)
	}
	for _, points := range members {
		key := string(keys.AppendKey(nil, points[0]))
		if len(members) == 1 {
			return e.evaluateGroup(ctx, key, points, x, d, y, jacobian)
		}
		results := model.NewBlock(len(y)+len(jacobian), len(points))
		if err := e.evaluateGroup(ctx, key, points, x.Gather(points), d.Gather(points), results[:len(y)], results[len(y):]); err != nil {
			return err
		}
		for k, column := range slices.Concat(y, jacobian) {
			for i, point := range points {
				column[point] = results[k][i]
			}
		}
	}
	return nil
}

// evaluateGroup evaluates a block whose points all have one key. points has their indices in the caller's block.
func (e *variantEvaluator) evaluateGroup(ctx context.Context, key string, points []int, x, d, y, jacobian model.Block) (err error) {
	evaluator, exists := e.evaluators[key]
	var cause error
	if !exists {
		v := e.getVariant(ctx, key, d.Point(nil, 0))
		if cause = v.err; model.IsFatal(cause) || ctx.Err() != nil {
			return errors.Join(cause, ctx.Err())
		} else if cause == nil {
			if evaluator = v.model.NewEvaluator(); len(e.evaluators) >= maxCachedEvaluators {
				clear(e.evaluators)
			}
			e.evaluators[key] = evaluator
		}
	}
	switch {
	case cause != nil:
		for _, column := range slices.Concat(y, jacobian) {
			for i := range column {
				column[i] = math.NaN()
			}
		}
	case len(jacobian) == 0:
		err = evaluator.Eval(ctx, x, d, y)
	default:
		err = evaluator.Jacobian(ctx, x, d, y, jacobian)
	}
	if err != nil || y.Finite() {
		return err
	}
	if e.causes == nil {
		e.causes = map[int]error{}
	}
	for i, point := range points {
		if e.causes[point] = cause; cause == nil {
			e.causes[point] = evaluator.Cause(i)
		}
	}
	return nil
}
