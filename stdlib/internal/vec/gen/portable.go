package main

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// source collects Go code.
type source struct{ bytes.Buffer }

func (s *source) writeLine(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

// writeScalar writes g as the Go function nameScalar of one lane. Its inputs are uint64 if onWords is set, and otherwise
// float64. The slow path calls nameSlowPath.
func (s *source) writeScalar(name string, g graph, inputs []string, onWords bool) {
	p := g.schedule(func(op *opcode) bool { return op.portable != "" })
	names, isWord := map[*node]string{}, map[*node]bool{}
	text := func(n *node, asWord bool) string {
		switch x := math.Float64frombits(n.bits); {
		case n.is(opConstant) && asWord:
			return fmt.Sprintf("%#x", n.bits)
		case n.is(opConstant) && math.IsNaN(x):
			return "math.NaN()"
		case n.is(opConstant):
			return "float64(" + strconv.FormatFloat(x, 'g', -1, 64) + ")"
		case asWord && !isWord[n]:
			return "math.Float64bits(" + names[n] + ")"
		case !asWord && isWord[n]:
			return "math.Float64frombits(" + names[n] + ")"
		}
		return names[n]
	}
	var body source
	list := strings.Join(inputs, ", ")
	for i, n := range p.steps {
		names[n], isWord[n] = fmt.Sprint("v", i), n.op.integer
		var args []any
		for _, arg := range n.args {
			args = append(args, text(arg, n.op.integer))
		}
		choose := func(test string, then, otherwise any) {
			body.writeLine("%s := %s\nif %s {\n%[1]s = %[4]s\n}", names[n], otherwise, test, then)
		}
		switch {
		case n.is(opInput):
			names[n], isWord[n] = n.name, onWords
		case n.is(opSlowPath):
			body.writeLine("if %s {\nreturn %sSlowPath(%s)\n}", fmt.Sprintf(n.test.portable, args...), name, list)
		case n.is(opWhere):
			choose(fmt.Sprintf(n.test.portable, args[:2]...), args[2], args[3])
		case n.is(opWhereSign):
			choose(text(n.args[0], true)+">>63 != 0", args[1], args[2])
		default:
			if n.op.immediate {
				args = append(args, fmt.Sprint(n.bits))
			}
			body.writeLine("%s := %s", names[n], fmt.Sprintf(n.op.portable, args...))
		}
	}
	kind := map[bool]string{false: "float64", true: "uint64"}
	var results, kinds []string
	for _, result := range p.results {
		asWord := onWords && isWord[result]
		results, kinds = append(results, text(result, asWord)), append(kinds, kind[asWord])
	}
	s.writeLine("func %sScalar(%s %s) (%s) {\n%sreturn %s\n}\n", name, list, kind[onWords], strings.Join(kinds, ", "), &body, strings.Join(results, ", "))
}

// writeDispatch writes the method that checks a kernel's operands and selects its implementation, and the portable loop.
func (s *source) writeDispatch(k kernel) {
	names := operandNames(k.arity)
	each := func(format, separator string) string {
		var parts []string
		for j, name := range names {
			parts = append(parts, fmt.Sprintf(format, name, j))
		}
		return strings.Join(parts, separator)
	}
	operands, first := each("%[1]s", ", "), fmt.Sprintf("%sScalar(%s)", k.name, each("%[1]s[0]", ", "))
	arguments := fmt.Sprintf("&dst[0], %s, n", each("&%[1]s[0]", ", "))
	if k.arity > 1 {
		arguments += ", pattern"
	}
	s.writeLine("func (s instructionSet) %s(dst, %s []float64) {\nn := len(dst)", k.name, operands)
	s.writeLine("if n <= 1 {\nif n == 1 {\ndst[0] = %s\n}\nreturn\n}", first)
	s.writeLine("switch pattern := %s; {", each("broadcastBit(%s, n)<<%d", " | "))
	s.writeLine("case pattern == %d:\ns.fill(dst, %s)", 1<<k.arity-1, first)
	for _, set := range listISAs() {
		s.writeLine("case s == %s:", strings.ToLower(set.suffix))
		if len(k.graph.slowPaths) == 0 {
			s.writeLine("%s%s(%s)", k.name, set.suffix, arguments)
			continue
		}
		s.writeLine("for i := 0; i < n; i += %d {\nif i = %s%s(%s, i); i < n {", set.lanes, k.name, set.suffix, arguments)
		s.writeLine("%sPortable(dst[i:min(i+%d, n)], %s)\n}\n}", k.name, set.lanes, each("sliceFrom(%[1]s, i)", ", "))
	}
	s.writeLine("case hasNEON && s == neon:\nfor i := 0; i < n; i += %d {", neonLanes)
	s.writeLine("if i = %sNEON(&dst[0], %s, n, pattern, i); i < n {", k.name, each("&%[1]s[0]", ", "))
	s.writeLine("%sPortable(dst[i:min(i+%d, n)], %s)\n}\n}", k.name, neonLanes, each("sliceFrom(%[1]s, i)", ", "))
	s.writeLine("default:\n%sPortable(dst, %s)\n}\n}\n", k.name, operands)

	s.writeLine("func %sPortable(dst, %s []float64) {", k.name, operands)
	if k.arity > 1 {
		s.writeLine("if min(%s) < len(dst) {\n%s := %s", each("len(%[1]s)", ", "), each("%[1]sMask", ", "), each("indexMask(%[1]s)", ", "))
		s.writeLine("for i := range dst {\ndst[i] = %sScalar(%s)\n}\nreturn\n}", k.name, each("%[1]s[i&%[1]sMask]", ", "))
	}
	s.writeLine("%s = %s", operands, each("%[1]s[:len(dst)]", ", "))
	s.writeLine("for i := range dst {\ndst[i] = %sScalar(%s)\n}\n}\n", k.name, each("%[1]s[i]", ", "))
}
