package golang

import (
	"fmt"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
)

// cell is a runner's storage for one script variable.
type cell struct {
	name string
	*goType
	storage reflect.Value
	// version is the variable that the cell was last loaded from or published as.
	version *variable
	// owned is true if no script value shares its storage, and volatile if a closure may modify it.
	owned, volatile bool
	// aliased is true if another cell may share its storage, and escaping if a closure may expose that storage.
	aliased, escaping bool
}

// CellPointer implements machine.Script.
func (r *runner) CellPointer(key string, t reflect.Type) reflect.Value {
	return r.ensureCell(key, t).storage.Addr()
}

func (r *runner) ensureCell(key string, t reflect.Type) *cell {
	if r.cells[key] == nil {
		r.cells[key] = &cell{storage: reflect.New(t).Elem()}
	}
	return r.cells[key]
}

func cellKey(name string, t *goType) string { return name + " " + t.key }

// loadCells updates the cells from the current view.
func (r *runner) loadCells() error {
	p := r.current.program
	for _, a := range p.accesses {
		c := r.ensureCell(cellKey(a.name, a.goType), a.erased)
		c.name, c.goType = a.name, a.goType
		if !r.refreshCell(c, a.written || a.aliased) {
			return fmt.Errorf("the type of %s has changed since this func was created", a.name)
		}
		c.aliased, c.volatile = c.aliased || a.aliased, c.volatile || a.written && p.hasClosures
		c.escaping = c.escaping || a.escaping && p.hasClosures
	}
	if p.machineBound && r == r.session.mainRunner {
		for _, c := range r.cells {
			if c.goType != nil {
				r.refreshCell(c, c.volatile || c.escaping)
				c.aliased = c.aliased || c.escaping
			}
		}
	}
	return nil
}

// refreshCell reloads c if its variable has changed, and reports whether the variable still has the cell's type.
func (r *runner) refreshCell(c *cell, needsCopy bool) bool {
	v := r.current.view.lookupVariable(c.name)
	if v == nil || v.key != c.key {
		return false
	}
	if v != c.version {
		goValue := v.goValue
		if host, ok := v.scriptValue.(*HostFunc); ok {
			goValue = host.bindToRunner(r)
		} else if !goValue.IsValid() {
			goValue, _ = toGo(v.scriptValue, c.erased) // the cell's type was derived from this value
		}
		if c.storage.Set(goValue); goValue.Kind() == reflect.Slice {
			c.storage.SetCap(goValue.Len())
		}
		c.version, c.owned, c.aliased = v, false, false
	}
	if needsCopy && !c.owned {
		c.storage.Set(library.DeepCopy(c.storage))
		c.owned = true
	}
	return true
}

// publishCells writes back to the script the selected variables that the current execution may have modified.
func (r *runner) publishCells(isSelected func(name string) bool) {
	p, throughAlias := r.current.program, false
	if r != r.session.mainRunner {
		return
	}
	written := map[*cell]bool{}
	for _, a := range p.accesses {
		if c := r.cells[cellKey(a.name, a.goType)]; a.written {
			written[c], throughAlias = true, throughAlias || c.aliased
		}
	}
	if throughAlias || p.machineBound {
		for _, c := range r.cells {
			if throughAlias && c.aliased || p.machineBound && c.volatile {
				written[c] = true
			}
		}
	}
	for c := range written {
		if isSelected(c.name) && r.session.lookupVariable(c.name) == c.version {
			r.exportCell(c)
		}
	}
}

func selectAll(string) bool { return true }

// exportCell assigns the content of c to its script variable.
func (r *runner) exportCell(c *cell) {
	v := &variable{scriptValue: r.toScript(c.storage, c.variadic), goType: c.goType}
	if c.machineBound || reflect.TypeOf(v.scriptValue) != c.erased || c.source != nil {
		v.goValue = library.DeepCopy(c.storage)
	}
	c.version = v
	r.session.setVariable(c.name, v)
}

// defineVariables stores the variables that a statement declares.
func (r *runner) defineVariables(p *program, results []reflect.Value) {
	r.publishCells(selectAll)
	anyAliased := false
	for _, a := range p.accesses {
		anyAliased = anyAliased || a.aliased
	}
	for i, name := range p.definedNames {
		t := p.results[i]
		c := r.ensureCell(cellKey(name, t), t.erased)
		c.storage.Set(results[i])
		c.name, c.goType, c.owned, c.aliased = name, t, true, anyAliased || len(p.definedNames) > 1
		r.exportCell(c)
		delete(r.session.names.types, name)
	}
}
