package machine

import (
	"fmt"
	"reflect"
	"strings"
)

// TypeNameVerb, a private-use character, stands for %T, which package fmt does not pass to a Formatter.
const TypeNameVerb = '\ue000'

// TypedOperand is a Box that also formats the directives that print its type: TypeNameVerb and %#v.
type TypedOperand struct{ Box }

// Format implements fmt.Formatter.
func (o TypedOperand) Format(state fmt.State, verb rune) {
	switch {
	case verb == TypeNameVerb:
		fmt.Fprintf(state, fmt.FormatString(state, 's'), o.Class.Name)
	case verb == 'v' && state.Flag('#'):
		fmt.Fprint(state, o.formatGoSyntax())
	default:
		o.Box.Format(state, verb)
	}
}

// formatGoSyntax returns the value as %#v prints it, except that nested values lack the names of script-declared types.
func (o TypedOperand) formatGoSyntax() string {
	if goString, ok := lookupMethod[func() string](o.Box, "GoString"); ok {
		return goString()
	} else if err := checkBoxAcyclic(o.Box); err != nil {
		panic(err) // package fmt prints it
	}
	displayed := o.Class.Display(o.Value)
	layoutName, name := reflect.TypeOf(displayed).String(), o.Class.Name
	if layoutName[0] == '*' {
		layoutName, name = "&"+layoutName[1:], "&"+name[1:]
	}
	text := fmt.Sprintf("%#v", displayed)
	if elements, found := strings.CutPrefix(text, layoutName); found {
		return name + elements
	}
	return text
}
