package library

import (
	"go/token"
	"go/types"
	"reflect"
	"strings"
)

// CompiledType returns the reflect.Type of a named type that ConvertType created, or nil for a script-declared type.
func (l *Library) CompiledType(t types.Type) reflect.Type { return l.compiled[t] }

// ConvertType returns the go/types representation of a compiled type.
func (l *Library) ConvertType(t reflect.Type) types.Type {
	if known, ok := l.types[t]; ok {
		return known
	}
	if t.Name() == "" {
		l.types[t] = l.convertUnderlying(t)
		return l.types[t]
	}
	if t.PkgPath() == "" {
		return types.Universe.Lookup(t.Name()).Type()
	}
	packageName, _, _ := strings.Cut(t.String(), ".")
	pkg := l.internPackage(t.PkgPath(), packageName)
	named := types.NewNamed(types.NewTypeName(token.NoPos, pkg, t.Name(), nil), nil, nil)
	l.types[t], l.compiled[named] = named, t
	named.SetUnderlying(l.convertUnderlying(t))
	for method := range reflect.PointerTo(t).Methods() {
		var receiver types.Type = named
		if _, byValue := t.MethodByName(method.Name); !byValue {
			receiver = types.NewPointer(named)
		}
		signature := l.convertSignature(types.NewParam(token.NoPos, pkg, "", receiver), method.Type, 1)
		named.AddMethod(types.NewFunc(token.NoPos, pkg, method.Name, signature))
	}
	return named
}

func (l *Library) convertUnderlying(t reflect.Type) types.Type {
	switch t.Kind() {
	case reflect.Pointer:
		return types.NewPointer(l.ConvertType(t.Elem()))
	case reflect.Slice:
		return types.NewSlice(l.ConvertType(t.Elem()))
	case reflect.Array:
		return types.NewArray(l.ConvertType(t.Elem()), int64(t.Len()))
	case reflect.Map:
		return types.NewMap(l.ConvertType(t.Key()), l.ConvertType(t.Elem()))
	case reflect.Chan:
		return types.NewChan(types.SendRecv, l.ConvertType(t.Elem()))
	case reflect.Func:
		return l.convertSignature(nil, t, 0)
	case reflect.UnsafePointer:
		return types.Typ[types.UnsafePointer]
	case reflect.Struct:
		var fields []*types.Var
		for field := range t.Fields() {
			fields = append(fields, l.convertField(field))
		}
		return types.NewStruct(fields, nil)
	case reflect.Interface:
		var methods []*types.Func
		for method := range t.Methods() {
			methods = append(methods, types.NewFunc(token.NoPos, l.newMemberPackage(method.PkgPath), method.Name, l.convertSignature(nil, method.Type, 0)))
		}
		return types.NewInterfaceType(methods, nil).Complete()
	}
	return types.Universe.Lookup(t.Kind().String()).Type()
}

// convertField gives an unexported field a placeholder type, so that the packages behind it are not converted.
func (l *Library) convertField(field reflect.StructField) *types.Var {
	var t types.Type
	switch {
	case field.IsExported() || field.Anonymous:
		t = l.ConvertType(field.Type)
	case field.Type.Comparable():
		t = types.NewPointer(types.Typ[types.Byte])
	default:
		t = types.NewSlice(types.Typ[types.Byte])
	}
	return types.NewField(token.NoPos, l.newMemberPackage(field.PkgPath), field.Name, t, field.Anonymous)
}

// newMemberPackage returns the package of a field or method from its PkgPath, which is empty for an exported one.
func (l *Library) newMemberPackage(path string) *types.Package {
	if path == "" {
		return nil
	}
	return types.NewPackage(path, path[strings.LastIndexByte(path, '/')+1:])
}

// convertSignature converts func type t without its first skip parameters.
func (l *Library) convertSignature(receiver *types.Var, t reflect.Type, skip int) *types.Signature {
	var parameters, results []*types.Var
	for i := skip; i < t.NumIn(); i++ {
		parameters = append(parameters, types.NewParam(token.NoPos, nil, "", l.ConvertType(t.In(i))))
	}
	for result := range t.Outs() {
		results = append(results, types.NewParam(token.NoPos, nil, "", l.ConvertType(result)))
	}
	return types.NewSignatureType(receiver, nil, nil, types.NewTuple(parameters...), types.NewTuple(results...), t.IsVariadic())
}
