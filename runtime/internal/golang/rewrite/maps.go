package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"go/types"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
)

// convertMapKey converts key to the key type of map base.
func (r *rewriter) convertMapKey(base, key operand) operand {
	t := base.t.Underlying().(*types.Map).Key()
	return operand{r.emitConversion(key, t), t}
}

// emitMapLookup returns the variables that hold a map's value for key and whether the key is present.
func (r *rewriter) emitMapLookup(base, key operand) []string {
	results := []types.Type{base.t.Underlying().(*types.Map).Elem(), boolType}
	return r.emitHelperCall(results, []operand{base, key}, func(_ *machine.Machine, in []reflect.Value) []reflect.Value {
		if found := in[0].MapIndex(in[1]); found.IsValid() {
			return []reflect.Value{found, reflect.ValueOf(true)}
		}
		return []reflect.Value{reflect.Zero(in[0].Type().Elem()), reflect.ValueOf(false)}
	})
}

// mapOverhead is the peak memory of a growing map, as a multiple of the size of its entries.
const mapOverhead = 4

func (r *rewriter) emitMapStore(in, key operand, text string) {
	r.emitHelperStatement(func(_ *machine.Machine, in []reflect.Value) {
		n := mapOverhead * in[0].Len()
		if err := cmp.Or(checkLength(n, in[1].Type()), checkLength(n, in[2].Type())); err != nil {
			machine.Abort(model.Fatal(fmt.Errorf("the map is too large: %w", err)))
		}
		if in[1].Comparable() && !in[1].Equal(in[1]) {
			machine.Abort(model.Fatal(errors.New("a map's key cannot be NaN in a script")))
		}
		in[0].SetMapIndex(in[1], in[2])
	}, in, key, operand{text, in.t.Underlying().(*types.Map).Elem()})
}

// sortMapKeys returns a map's keys in a deterministic order, so that a script is reproducible.
func sortMapKeys(_ *machine.Machine, in []reflect.Value) reflect.Value {
	keys := in[0].MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int {
		switch {
		case a.CanInt():
			return cmp.Compare(a.Int(), b.Int())
		case a.CanFloat():
			return cmp.Compare(a.Float(), b.Float())
		}
		if order := cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)); order != 0 {
			return order
		}
		return cmp.Compare(formatKeyWithType(a.Interface()), formatKeyWithType(b.Interface()))
	})
	return reflect.Append(reflect.Zero(reflect.SliceOf(in[0].Type().Key())), keys...)
}

// formatKeyWithType distinguishes keys that print alike, such as 1 and 1.0, or {"a b", "c"} and {"a", "b c"}.
func formatKeyWithType(key any) string {
	name := machine.FormatTypeName(key)
	if box, ok := machine.Unbox(key); ok {
		key = box.Value
	}
	return fmt.Sprintf("%s %#v", name, key)
}
