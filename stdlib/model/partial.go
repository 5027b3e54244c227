package model

// PartialModel is a model that can save work when only some of its outputs are read.
type PartialModel interface {
	// NewPartialEvaluator is NewEvaluator for a caller that reads output k, or its derivatives, only if isUsed[k].
	// The other outputs are finite, unless the evaluation fails, but otherwise arbitrary.
	NewPartialEvaluator(isUsed []bool) Evaluator
}

// NewPartialEvaluator returns an evaluator of m for a caller that reads output k only if isUsed[k].
func NewPartialEvaluator(m Model, isUsed []bool) Evaluator {
	if partial, ok := m.(PartialModel); ok {
		return partial.NewPartialEvaluator(isUsed)
	}
	return m.NewEvaluator()
}
