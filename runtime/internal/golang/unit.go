package golang

import (
	"go/types"
	"slices"

	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/value"
)

// unit is a compilation unit: a fragment and the current versions of its transitive dependencies.
type unit struct {
	// parts holds the entry first.
	parts []part
	// variables holds the script variables in use, including funcs and models.
	variables map[string]*variable
	// dependencies is the cache key of the program. It includes the types of variables but not their values.
	dependencies []dependency
}

// part is a declaration under the name by which it is used: after g = f, func f is also included as g.
type part struct {
	*fragment
	alias   string
	imports map[string]string
}

type dependency struct {
	name   string
	target any
}

func (s *Session) collectUnit(entry *fragment) *unit {
	u := &unit{variables: map[string]*variable{}, parts: []part{{entry, entry.name, s.names.imports}}}
	included := map[string]bool{}
	if current := s.lookupVariable(entry.name); entry.kind == functionKind && (current == nil || !isFunc(current.scriptValue, entry)) {
		u.parts[0].alias = entryName // its name now refers to another value
	} else if entry.kind == functionKind {
		included[entry.name], u.variables[entry.name] = true, current
	}
	include := func(p *fragment, alias string) {
		if u.dependencies = append(u.dependencies, dependency{alias, p}); p != entry || alias != u.parts[0].alias {
			u.parts = append(u.parts, part{p, alias, s.names.imports})
		}
	}
	for i := 0; i < len(u.parts); i++ {
		for _, use := range u.parts[i].uses {
			if path, ok := u.parts[i].imports[use.name]; ok && use.selected {
				if u.dependencies = append(u.dependencies, dependency{use.name, path}); !use.bare && !use.called {
					continue
				}
			}
			if included[use.name] {
				continue
			}
			if declaration := s.names.types[use.name]; declaration != nil {
				included[use.name] = true
				include(declaration, use.name)
				for _, m := range s.names.methods[use.name] {
					include(m, m.name)
				}
				continue
			}
			v := s.lookupVariable(use.name)
			if v == nil || !use.bare && !use.selected && !v.isCallable() && isPredeclared(use.name) {
				continue
			}
			included[use.name], u.variables[use.name] = true, v
			switch f, declared := v.scriptValue.(*Func); {
			case declared:
				include(f.fragment, use.name)
			case v.constant != nil || v.isScriptCallable():
				u.dependencies = append(u.dependencies, dependency{use.name, v})
			default:
				u.dependencies = append(u.dependencies, dependency{use.name, v.key})
			}
			if v.source != nil {
				u.parts = append(u.parts, part{v.buildDeclaration(), use.name, v.imports})
			}
		}
	}
	return u
}

func isFunc(v any, p *fragment) bool {
	f, ok := v.(*Func)
	return ok && f.fragment == p
}

func isPredeclared(name string) bool {
	return types.Universe.Lookup(name) != nil || stdlib.Lookup(name) != nil
}

func (v *variable) isCallable() bool { return value.AsCallable(v.scriptValue) != nil }

// isScriptCallable reports whether calling the variable calls into the scripting language.
func (v *variable) isScriptCallable() bool {
	switch v.scriptValue.(type) {
	case *Func, *Closure, *HostFunc, nilFunc:
		return false
	}
	return v.isCallable()
}

// buildDeclaration returns the fragment that declares a variable or a constant whose type refers to a script-declared type.
func (v *variable) buildDeclaration() *fragment {
	if v.constant == nil {
		return v.source
	}
	p := *v.source
	p.prefix, p.suffix = filePrefix+"const _ ", " = "+formatLiteral(v.constant)
	return &p
}

func (u *unit) matchesProgram(p *program) bool {
	return p != nil && slices.Equal(u.dependencies, p.dependencies)
}
