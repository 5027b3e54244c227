package stdlib

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// unpackEquationArgs unpacks args, the values of the last covariates of an equation f. A list may hold strings, for which
// the result has 0 until encodeTextArgs replaces it.
func unpackEquationArgs(c *value.Call) value.Array {
	list := unpackArgsList(c)
	if list == nil {
		args := c.Array("args")
		if args.Rank == 2 && args.Cols == 1 { // as [row.a, row.b] is
			args.Rank = 1
		}
		return args
	}
	elements := make([]value.Array, len(list))
	for i, item := range list {
		if item = value.UnwrapSingleRow(item); value.IsString(item) {
			item = 0.0
		}
		var isArray bool
		if elements[i], isArray = value.ArrayOf(item); !isArray || !elements[i].IsBroadcast() {
			c.Reject("args", "args holds %s at index %d; expected a number or a string", value.Kind(item), i)
		}
	}
	args, err := value.Concat(elements...)
	c.Check("args", err)
	return args
}

// encodeTextArgs returns args with the code of each string. The caller has checked their number against the signature of f.
func encodeTextArgs(c *value.Call, args value.Array, f model.Signature) value.Array {
	list := unpackArgsList(c)
	if list == nil && f.Text == nil {
		return args
	}
	names := slices.Concat(f.Inputs, f.Covariates)
	elements := make([]value.Array, args.Len())
	for i, name := range names[max(len(names)-args.Len(), 0):] {
		element := args.Element(i)
		switch isString := list != nil && value.IsString(list[i]); {
		case isString && !f.Text.IsText(name):
			c.Reject("args", "args holds a string at index %d, but %s uses %s as a number", i, f.Name, name)
		case isString:
			element = value.EncodeString(list[i], f.Text)
		case f.Text.IsText(name):
			value.RequestText(element)
			c.Reject("args", "args holds a number at index %d, but %s uses %s as text", i, f.Name, name)
		}
		elements[i], _ = value.ArrayOf(element)
	}
	encoded, err := value.Concat(elements...)
	c.Check("args", err)
	return encoded
}

// unpackArgsList returns args as a list if it is one or a string, and otherwise nil.
func unpackArgsList(c *value.Call) value.List {
	if value.IsString(c.Any("args")) {
		return value.List{c.Any("args")}
	}
	list, _ := c.Any("args").(value.List)
	return list
}
