package machine

import (
	"maps"
	"reflect"
	"slices"
	"unsafe"
	"weak"
)

// FuncRecord links a func value that a program has created to its source, so that it can be traced.
type FuncRecord struct {
	Source any // a *rewrite.FuncSource
	// Captures holds a pointer to each variable that the source refers to.
	Captures []reflect.Value
	identity unsafe.Pointer // keeps the func's address from being reused
}

// funcRecords finds the records of the func values that are still alive.
type funcRecords struct {
	byAddress map[uintptr]weak.Pointer[FuncRecord]
	purgeSize int // the size at which dead entries are next removed
}

// getFuncIdentity returns the address of a func's closure object. Value.Pointer would give that of its code, which all
// interpreted funcs share.
func getFuncIdentity(f reflect.Value) unsafe.Pointer {
	variable := reflect.New(f.Type())
	variable.Elem().Set(f)
	return *(*unsafe.Pointer)(variable.UnsafePointer())
}

// RecordFunc returns a new record of f, which FindFuncRecord finds for as long as the caller keeps it alive.
func (m *Machine) RecordFunc(f reflect.Value, source any, captures []reflect.Value) *FuncRecord {
	r := &m.funcRecords
	if r.byAddress == nil {
		r.byAddress = map[uintptr]weak.Pointer[FuncRecord]{}
	} else if len(r.byAddress) >= r.purgeSize {
		maps.DeleteFunc(r.byAddress, func(_ uintptr, record weak.Pointer[FuncRecord]) bool { return record.Value() == nil })
		r.purgeSize = 2*len(r.byAddress) + 64
	}
	record := &FuncRecord{source, slices.Clone(captures), getFuncIdentity(f)}
	for i, capture := range captures {
		record.Captures[i] = capture.Elem().Addr() // capture itself may be a variable that yaegi reuses
	}
	r.byAddress[uintptr(record.identity)] = weak.Make(record)
	return record
}

// FindFuncRecord returns the record of f, or nil if it has none.
func (m *Machine) FindFuncRecord(f reflect.Value) *FuncRecord {
	return m.funcRecords.byAddress[uintptr(getFuncIdentity(f))].Value()
}
