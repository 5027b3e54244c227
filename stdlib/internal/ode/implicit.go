package ode

import (
	"cmp"
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// implicitTapes is what the implicit method needs of a system.
type implicitTapes struct {
	stateRates *tape.Program // the rates of the states alone
	jacobian   *tape.Program // the structural nonzeros of df/dy
	pattern    *sparsePattern
}

// getImplicitTapes compiles them on first use.
func (sys *system) getImplicitTapes(ctx context.Context) (_ *implicitTapes, err error) {
	sys.mutex.Lock()
	defer sys.mutex.Unlock()
	if sys.implicit != nil {
		return sys.implicit, nil
	}
	n, tapes := sys.stateCount, &implicitTapes{}
	if tapes.stateRates, err = sys.compile(sys.pointEnd, func(r recorder) []tape.Node { return r.Call(sys.rates, nil, r.variables)[:n] }); err != nil {
		return nil, err
	}
	var entries []jacobianEntry
	if tapes.jacobian, err = sys.compileTangents(false, func(r recorder, values []tape.Node) (nonzeros []tape.Node) {
		zero := r.Const(0)
		for j := 0; j < n && ctx.Err() == nil; j++ {
			direction := slices.Repeat([]tape.Node{zero}, len(r.Inputs()))
			direction[j] = r.Const(1)
			for i, derivative := range r.Tangents(values[:n], [][]tape.Node{direction})[0] {
				if derivative != zero || i == j {
					entries, nonzeros = append(entries, jacobianEntry{i, j}), append(nonzeros, derivative)
				}
			}
		}
		return nonzeros
	}); err != nil || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	tapes.pattern, sys.implicit = newSparsePattern(n, entries), tapes
	return tapes, nil
}

// moveToImplicitSet continues the lane in s.current with the implicit method.
func (s *solver) moveToImplicitSet(ctx context.Context, l *lane) {
	if s.implicitSet == nil {
		tapes, err := s.getImplicitTapes(ctx)
		if err != nil {
			s.err = err
			return
		}
		s.implicitSet, s.radau = newLaneSet(s.system, s.capacity), newRadauWorkspace(s.system, tapes, s.capacity)
	}
	if l.radau == nil {
		l.radau = s.radau.newState()
	}
	l.isStiff, l.stiffTime, l.stiffCount = true, min(l.stiffTime, l.origin+l.elapsed), 0
	l.radau.reset()
	l.updateTarget()
	s.implicitSet.add(l, s.current)
}
