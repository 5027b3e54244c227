package eval

import "github.com/wellposed/wellposed/stdlib/value"

// freezer is a function that reads the script's variables, and can copy itself with a snapshot of their values.
type freezer interface {
	Freeze(env *value.Env) (any, error)
}

// getClosure returns the closure of a model or a function written in the language.
func getClosure(v any) (closure, bool) {
	switch v := v.(type) {
	case *Model:
		return v.closure, true
	case *Function:
		return v.closure, true
	}
	return closure{}, false
}

// findReachable returns the IDs of the variables that a model reads, directly or through other models of this scope.
func (s *Scope) findReachable(d *definition) (ids []int) {
	seen := map[int]bool{}
	var visit func(*definition)
	visit = func(d *definition) {
		for _, id := range d.globals {
			if seen[id] {
				continue
			}
			seen[id], ids = true, append(ids, id)
			if m, ok := getClosure(s.cells[id].value); ok && m.scope == s {
				visit(m.definition)
			}
		}
	}
	visit(d)
	return ids
}

// freeze returns an immutable snapshot of the variables that a model can reach, which is safe for concurrent use.
func (s *Scope) freeze(env *value.Env, d *definition) (*Scope, error) {
	frozen := &Scope{cells: make([]cell, len(s.cells)), frozen: true}
	for _, id := range s.findReachable(d) {
		v := s.cells[id].share()
		if m, ok := getClosure(v); ok && m.scope == s {
			if frozen.cells[id].value = (&Model{closure: closure{m.definition, frozen}}); m.isFunction {
				frozen.cells[id].value = &Function{closure{m.definition, frozen}}
			}
			continue
		}
		var err error
		if frozen.cells[id].value, err = freezeValue(env, v); err != nil {
			return nil, err
		}
	}
	return frozen, nil
}

// freezeValue freezes a function, or those in a list.
func freezeValue(env *value.Env, v any) (_ any, err error) {
	if env.Depth >= value.MaxDepth { // a model reads a list that contains it
		return nil, value.ErrTooDeep
	}
	inner := *env
	inner.Depth++
	switch v := v.(type) {
	case freezer:
		return v.Freeze(&inner)
	case value.List:
		list := make(value.List, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			list[i], err = freezeValue(&inner, v[i])
		}
		return list, err
	}
	return v, nil
}

// Freeze returns the model bound to a snapshot of the script's variables. The result is safe for concurrent use.
func (m *Model) Freeze(env *value.Env) (any, error) { return m.freeze(env) }

func (m *Model) freeze(env *value.Env) (*Model, error) {
	if m.scope.frozen {
		return m, nil
	}
	frozen, err := m.freezeClosure(env)
	return &Model{closure: frozen}, err
}

func (m *closure) freezeClosure(env *value.Env) (closure, error) {
	if m.scope.frozen {
		return *m, nil
	}
	scope, err := m.scope.freeze(env, m.definition)
	return closure{m.definition, scope}, err
}
