package rewrite

import (
	"context"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

func (r *rewriter) linkLibraryFunc(f *types.Func) string {
	return r.memoize(f, func() string {
		symbol := r.Library.LinkSymbol(f)
		return r.linkCompiledFunc(f.Pkg().Path(), f.Name(), r.Erase(f.Type()), func(m *machine.Machine) reflect.Value {
			return isolateCoreFunc(f.Pkg().Path(), symbol(m))
		})
	})
}

// isolateCoreFunc applies library.Isolate to f if it is a func or a method of the core.
func isolateCoreFunc(path string, f reflect.Value) reflect.Value {
	if !strings.HasPrefix(path, library.CorePrefix) {
		return f
	}
	return library.Isolate(machine.WrapVariadic(f))
}

// linkCompiledFunc links a func or a method of an imported package.
func (r *rewriter) linkCompiledFunc(path, name string, t reflect.Type, link machine.Link) string {
	mayCallBack := slices.ContainsFunc(slices.Collect(t.Ins()), func(t reflect.Type) bool {
		return t.Kind() == reflect.Func || t == reflect.TypeFor[context.Context]() || t == reflect.TypeFor[parallel.Pool]()
	})
	return r.addLink(func(m *machine.Machine) reflect.Value {
		f := adaptToBoxes(m, path, name, machine.WrapVariadic(link(m)))
		if mayCallBack && strings.HasPrefix(path, library.CorePrefix) {
			return reflect.MakeFunc(f.Type(), func(in []reflect.Value) []reflect.Value { return m.Script.CallWithCallbacks(f, in) })
		}
		return f
	})
}
