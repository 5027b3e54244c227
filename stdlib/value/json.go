package value

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// JSON encodes a value on one line, at full precision. NaN is null, and the infinities are "inf" and "-inf".
// A result is an object of its fields, a table an object of its columns, a Go map an object of its entries, and any other value without fields a string.
func JSON(v any) string { return string(appendJSON(nil, v)) }

func appendJSON(out []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(out, "null"...)
	case float64:
		return appendNumber(out, v)
	case bool:
		return strconv.AppendBool(out, v)
	case string:
		quoted, _ := json.Marshal(v) // a string always encodes
		return append(out, quoted...)
	case []float64:
		return appendList(out, len(v), func(out []byte, i int) []byte { return appendNumber(out, v[i]) })
	case *mat.Dense:
		return appendList(out, v.RawMatrix().Rows, func(out []byte, i int) []byte { return appendJSON(out, v.RawRowView(i)) })
	case []bool, *MatrixMask, List, *Stack:
		n, _ := Len(v)
		return appendList(out, n, func(out []byte, i int) []byte {
			item, _ := Index(v, float64(i))
			return appendJSON(out, item)
		})
	case *dist.Law:
		return appendJSON(out, &struct {
			Law  string    `json:"law"`
			Mean []float64 `json:"mean"`
			SD   []float64 `json:"sd"`
		}{v.String(), v.Mean(), v.SD()})
	}
	names := FieldNames(v)
	if _, isTable := v.(*table.Table); names == nil && !isTable {
		return appendOpaque(out, v)
	}
	out = append(out, '{')
	for i, name := range names {
		if i > 0 {
			out = append(out, ',')
		}
		content, _ := Field(v, name)
		out = appendJSON(append(appendJSON(out, name), ':'), content)
	}
	return append(out, '}')
}

// appendOpaque encodes a value that has no fields: a pointer as its target, a Go map or struct as encoding/json does, and
// anything else as its text.
func appendOpaque(out []byte, v any) []byte {
	switch v.(type) {
	case report.Reporter, fmt.Stringer, model.Model:
	default:
		if r := reflect.ValueOf(v); isPlainPointer(r) {
			return appendJSON(out, FromGo(r.Elem().Interface()))
		}
		if encoded, err := json.Marshal(v); err == nil && string(encoded) != "{}" {
			return append(out, encoded...)
		}
	}
	return appendJSON(out, Format(v))
}

func appendNumber(out []byte, x float64) []byte {
	switch {
	case math.IsNaN(x):
		return append(out, "null"...)
	case math.IsInf(x, 0):
		return strconv.AppendQuote(out, report.FormatNumber(x))
	}
	return append(out, report.FormatDigits(x, -1)...)
}

func appendList(out []byte, n int, item func(out []byte, i int) []byte) []byte {
	out = append(out, '[')
	for i := range n {
		if i > 0 {
			out = append(out, ',')
		}
		out = item(out, i)
	}
	return append(out, ']')
}
