package eval

import (
	"maps"
	"slices"

	"github.com/wellposed/wellposed/stdlib/value"
)

// cell stores a variable, with copy-on-write semantics. owned means that no reference to value has escaped since it was
// last copied, so that it may be mutated in place.
type cell struct {
	value   any
	owned   bool
	version int // counts assignments
	// ownedColumn names the one column of an owned table whose storage is owned too.
	ownedColumn string
	// appendBuffer is set if the last assignment was a call of append.
	appendBuffer *value.AppendBuffer
}

// share returns the value and gives up ownership. It does not write to an unowned cell, so those are safe for concurrent reads.
func (c *cell) share() any {
	if c.owned {
		c.owned = false
	}
	return c.value
}

func (c *cell) set(v any, owned bool) { *c = cell{value: v, owned: owned, version: c.version + 1} }

// Scope is the script's variables, or a frozen copy of some of them.
type Scope struct {
	ids    map[string]int
	cells  []cell
	frozen bool
	// overridden has the variables whose first assignment is still to be skipped.
	overridden map[int]bool
	// unused has the overridden names that no script has referenced since.
	unused map[string]bool
}

func (s *Scope) internName(name string) int {
	id, known := s.ids[name]
	if !known {
		id = len(s.cells)
		s.ids[name], s.cells = id, append(s.cells, cell{})
	}
	return id
}

// Lookup is Get for a script: it counts as a use of an override.
func (s *Scope) Lookup(name string) (any, bool) {
	s.markUsed(name)
	return s.Get(name)
}

// Get returns a variable's value for the host, which must not mutate it.
func (s *Scope) Get(name string) (any, bool) {
	id, known := s.ids[name]
	if !known {
		return nil, false
	}
	v := s.cells[id].share()
	return v, v != nil
}

// Assign sets a variable as a script's assignment does. The caller must not mutate v afterwards.
func (s *Scope) Assign(name string, v any) {
	s.markUsed(name)
	if id := s.internName(name); !s.consumeOverride(id) {
		s.cells[id].set(v, false)
	}
}

// Set sets a variable for the host, ignoring overrides.
func (s *Scope) Set(name string, v any) {
	id := s.internName(name)
	s.cells[id].set(v, false)
}

// Override sets a variable, and makes the script's first assignment to it do nothing.
func (s *Scope) Override(name string, v any) {
	s.Set(name, v)
	s.overridden[s.internName(name)], s.unused[name] = true, true
}

// UnusedOverrides returns, in order, the overridden variables that no script has used since.
func (s *Scope) UnusedOverrides() []string { return slices.Sorted(maps.Keys(s.unused)) }

func (s *Scope) markUsed(name string) {
	if s.unused[name] {
		delete(s.unused, name)
	}
}

// consumeOverride reports whether an override replaces this assignment to the variable id, and clears the override.
func (s *Scope) consumeOverride(id int) bool {
	if len(s.overridden) == 0 || !s.overridden[id] {
		return false
	}
	delete(s.overridden, id)
	return true
}

// Names returns the sorted names of the variables that have a value.
func (s *Scope) Names() (names []string) {
	for name, id := range s.ids {
		if s.cells[id].value != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
