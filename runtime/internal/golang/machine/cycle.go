package machine

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/value"
)

var (
	// ErrCyclicValue is the error for a value whose traversal would not terminate.
	ErrCyclicValue = errors.New("the value contains itself, so it cannot be printed or encoded")
	errHugeValue   = errors.New("the value is too deeply nested or too large to be printed or encoded")
)

// CheckAcyclic returns an error if formatting v would not terminate, which is a stack overflow that cannot be recovered from.
// If isEncoded is set it traverses v as package json does, and otherwise as package fmt does.
func CheckAcyclic(v any, isEncoded bool) error {
	return (&cycleDetector{isEncoded: isEncoded}).visit(reflect.ValueOf(v), true, 0)
}

// checkBoxAcyclic is CheckAcyclic for a verb that does not call String or Error methods.
func checkBoxAcyclic(box Box) error {
	return (&cycleDetector{ignoresMethods: true}).visitBox(box, 0)
}

type cycleDetector struct {
	isEncoded, ignoresMethods bool
	ancestors                 map[referenceID]bool
	visitCount                int
}

// referenceID identifies a slice, a map or a pointer.
type referenceID struct {
	t       reflect.Type
	address unsafe.Pointer
	length  int
}

// visit traverses v depth first. Package fmt follows a pointer only if isRoot is set.
func (d *cycleDetector) visit(v reflect.Value, isRoot bool, depth int) error {
	if !v.IsValid() || isScalar(v.Type()) {
		return nil
	}
	if d.visitCount++; depth > value.MaxDepth || d.visitCount > num.MaxSize {
		return errHugeValue
	}
	switch v.Kind() {
	case reflect.Interface:
		return d.visit(v.Elem(), false, depth)
	case reflect.Struct:
		if v.CanInterface() {
			if box, boxed := Unbox(v.Interface()); boxed {
				return d.visitBox(box, depth)
			}
		}
		for i := range v.NumField() {
			if err := d.visit(v.Field(i), false, depth+1); err != nil {
				return err
			}
		}
	case reflect.Array:
		return d.visitElements(v, depth)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if v.IsNil() || isScalar(v.Type().Elem()) || v.Kind() == reflect.Pointer && !isRoot && (!d.isEncoded || v.Type().Elem().PkgPath() != "") {
			return nil
		}
		id := referenceID{t: v.Type(), address: v.UnsafePointer()}
		if v.Kind() == reflect.Slice {
			id.length = v.Len()
		}
		if d.ancestors[id] {
			return ErrCyclicValue
		} else if d.ancestors == nil {
			d.ancestors = map[referenceID]bool{}
		}
		d.ancestors[id] = true
		defer delete(d.ancestors, id)
		if v.Kind() == reflect.Pointer {
			return d.visit(v.Elem(), false, depth+1)
		}
		return d.visitElements(v, depth)
	}
	return nil
}

func (d *cycleDetector) visitBox(box Box, depth int) error {
	if !d.isEncoded && !d.ignoresMethods && (box.Class.Methods["String"].IsValid() || box.Class.Methods["Error"].IsValid()) {
		return nil // the method is printed instead, and Box.Format checks the other verbs
	}
	return d.visit(reflect.ValueOf(box.Value), true, depth+1)
}

func (d *cycleDetector) visitElements(v reflect.Value, depth int) error {
	for _, element := range v.Seq2() {
		if err := d.visit(element, false, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func isScalar(t reflect.Type) bool { return t.Kind() < reflect.Array || t.Kind() == reflect.String }
