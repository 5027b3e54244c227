package golang_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// generator emits random numerical Go from a grammar. A program's func run returns a log of its values. It avoids
// unspecified behavior: each side effect is a separate statement, and conversions stay in range.
type generator struct {
	*rand.Rand
	scope       map[string][]string // variables, by type
	nameCount   int
	loops       []string // the labels of the enclosing loops
	helperCount int      // the number of helper funcs that may be called
}

// prelude declares what every program uses. A § stands for the program's number.
const prelude = `
type meter§ float64
func (m meter§) twice() meter§ { return m * 2 }
type vec§ struct { x, y float64; n int; w [2]float64 }
func (v vec§) size() float64 { v.x = v.x*v.x + v.y*v.y; return v.x }
func (v *vec§) scale(k float64) { v.x, v.y = v.y*k, v.x*k; v.n++ }
type body§ struct { vec§; mass meter§; trail []float64 }
func (m meter§) size() float64 { return float64(m) + 1 }
type sized§ interface{ size() float64 }
const ( low§ = iota * 3; mid§; high§ )
const third§, big§ = 1.0 / 3, 1 << 40
func toInt§(x float64) int { if x > -1e6 && x < 1e6 { return int(x) }; return 7 }
func at§(i, n int) int { return (i%n + n) % n }
func sum§(xs ...float64) (s float64) { for _, x := range xs { s += x }; return }
func pair§(a, b float64) (u, v float64) { u, v = a+1, b*2; if u > v { return v, u }; return }
func larger§[T int | float64 | meter§](a, b T) T { if a > b { return a }; return b + 1 }
func power§(x float64, n int) float64 { if n <= 0 { return 1 }; return x * power§(x, n-1) }
`

// productions holds, for each type, its constants and its expression templates. {type} is any expression of that type,
// <type> a non-constant one, and [type] a variable.
var productions = map[string][2]string{
	"float64": {"0; 1; 2.5; -0.75; 1e-3; 1e300; 3/2; 7/2.0; 1/2*4.0; math.Pi; third§; mid§; big§>>38; 0.1+0.2; 'a'; 1<<3; 5%3; float64(high§/4)",
		`(<float64> + {float64}); ({float64} - <float64>); (<float64> * {float64}); ({float64} / <float64>); (-<float64>); (+<float64>);
		math.Sqrt(math.Abs({float64})); math.Sin({float64}); math.Atan2({float64}, {float64}); math.Floor({float64}); min(<float64>, {float64});
		max({float64}, <float64>, {float64}); float64(<int>); float64(<float32>); float64(<meter§>); float64(<uint8>); float64(<uint64>); real(<complex128>);
		imag(<complex128>); <[]float64>[at§({int}, 3)]; [[3]float64][at§({int}, 3)]; <vec§>.x; [*vec§].w[1]; [body§].y; [body§].size(); <vec§>.size();
		[sized§].size(); [map[int]float64][at§({int}, 4)]; [func(float64) float64]({float64}); sum§({float64}, {float64}); sum§(<[]float64>...);
		sum§(pair§({float64}, {float64})); larger§(<float64>, {float64}); power§({float64}, at§({int}, 4)); *new(<float64>); HELPER({float64}, {int});
		[[][]float64][at§({int}, 2)][1]; func(k float64) float64 { return k * [float64] }({float64}); (1 / (0 * <float64>))`},
	"int": {"0; 1; -3; 7; 7/2; 2.0; high§; 1<<5; len([3]int{}); big§/3",
		`(<int> + {int}); ({int} - <int>); (<int> * {int}); (<int> / (<int> | 1)); (<int> % 5); (<int> / -2); (<int> << at§({int}, 70)); (<int> >> <uint8>); (<int> &^ {int});
		(<int> ^ {int}); (^<int>); (-<int>); toInt§({float64}); len(<[]float64>); len(<string>); len([map[int]float64]); int(<uint8>); int(<int32>); [vec§].n;
		min(<int>, {int}); larger§(<int>, {int}); int(1<<[uint8]); int(<uint64>)`},
	"float32":    {"0.1; 3; 1.0/3; 16777217", `(<float32> * {float32}); (<float32> + {float32}); ({float32} / <float32>); float32(toInt§({float64})); float32(math.Sin({float64})); max(<float32>, {float32})`},
	"uint8":      {"200; 3; 0xff", `(<uint8> + {uint8}); (<uint8> * {uint8}); ({uint8} - <uint8>); (-<uint8>); (^<uint8>); (<uint8> << 3); (<uint8> / 7); uint8(<int>); (<string> + "z")[0]`},
	"int32":      {"-7; 1<<30; 'x'; math.MinInt32", `(<int32> * {int32}); (<int32> + {int32}); (<int32> >> 2); (<int32> % 9); (<int32> / -1); int32(<int>)`},
	"uint64":     {"0x9e3779b97f4a7c15; 5; math.MaxUint64", `(<uint64> * {uint64}); (<uint64> ^ <uint64>>>31); (<uint64> % 1000); (<uint64> / 3); (<uint64> + {uint64}); uint64(<int>)`},
	"complex128": {"1i; 2; 0.5-3i", `(<complex128> * {complex128}); (<complex128> + {complex128}); ({complex128} / <complex128>); (-<complex128>); complex(<float64>, {float64})`},
	"meter§":     {"1.5; 5/2", `(<meter§> + {meter§}); (<meter§> * {meter§}); <meter§>.twice(); meter§(<float64>); [body§].mass; larger§(<meter§>, {meter§})`},
	"string":     {`"é"; ""; "a\n"+"b"`, `(fmt.Sprint(<int>) + {string}); fmt.Sprintf("%.3g", <float64>); min(<string>, {string}); string(rune(97 + at§({int}, 200)))`},
	"bool": {"true; false; 1 < 2; third§ > 1",
		`(<float64> < {float64}); ({float64} >= <float64>); (<float64> == {float64}); (<float64> != <float64>); (<int> <= {int}); (<uint8> > {uint8}); (<uint64> < {uint64});
		(<bool> && {bool}); ({bool} || <bool>); (!<bool>); (<bool> == {bool}); (<string> < {string}); (<vec§> == <vec§>); ([[3]float64] != [[3]float64]);
		([*vec§] == [*vec§]); ([[]float64] == nil); ([sized§] == [sized§]); math.IsNaN({float64}); math.Signbit({float64})`},
	"[]float64":             {"", `[]float64{{float64}, {float64}, {float64}}; make([]float64, 3+at§({int}, 2)); append(<[]float64>[:3:3], {float64}); [[3]float64][:]; <[]float64>[:3]; []float64{2: {float64}, {float64}}`},
	"[3]float64":            {"", `[3]float64{{float64}, {float64}}; [...]float64{{float64}, 2: {float64}}; [3]float64(<[]float64>)`},
	"[][]float64":           {"", `[][]float64{<[]float64>, {{float64}, {float64}}}`},
	"vec§":                  {"", `(vec§{x: {float64}, n: {int}}); (vec§{{float64}, {float64}, {int}, [2]float64{{float64}, 1}}); (*[*vec§]); [body§].vec§`},
	"*vec§":                 {"", `(&vec§{y: {float64}}); (&[vec§]); new(vec§); (&[body§].vec§)`},
	"body§":                 {"", `(body§{vec§: <vec§>, mass: {meter§}, trail: <[]float64>})`},
	"sized§":                {"", `sized§(<vec§>); sized§(<meter§>); sized§(<*vec§>)`},
	"map[int]float64":       {"", `map[int]float64{1: {float64}, 3: {float64}}; make(map[int]float64)`},
	"func(float64) float64": {"", `math.Cos; func(x float64) float64 { return x*[float64] + float64([int]) }; func(x float64) (y float64) { y += x; y *= [vec§].x; return }`},
}

// typeNames lists the types, first those whose values print deterministically.
var typeNames = []string{
	"float64", "int", "float32", "uint8", "int32", "uint64", "complex128", "meter§", "string", "bool", "[]float64", "[3]float64",
	"[][]float64", "vec§", "*vec§", "body§", "sized§", "map[int]float64", "func(float64) float64",
}

// simpleStatements holds the templates of statements that declare nothing. (type) is an assignable expression.
const simpleStatements = `(float64) = {float64} | (float64) += {float64} | (float64) *= {float64} | (float64) /= <float64> | (float64)++ | (int) -= {int} | (int)-- |
(int) %= 7 | (int) <<= 2 | [uint8] += {uint8} | [uint64] *= {uint64} | [float32] -= {float32} | [int32] ^= {int32} | [complex128] *= {complex128} |
[float64], (float64) = {float64}, {float64} | (float64), [float64], (int) = [float64], {float64}, {int} | (float64), [float64] = pair§({float64}, {float64}) |
[int], [[]float64][at§([int], 3)] = {int}, {float64} | [[]float64], [int] = <[]float64>, len([[]float64]) | [vec§], [vec§] = <vec§>, <vec§> |
[*vec§], [*vec§].x = <*vec§>, {float64} | *[*vec§] = <vec§> | [float64], [bool] = [map[int]float64][at§({int}, 4)] | [meter§], [bool] = [sized§].(meter§) |
[vec§].scale({float64}) | [*vec§].scale({float64}) | [body§].scale({float64}) | copy([[]float64][1:], <[]float64>) | delete([map[int]float64], at§({int}, 4)) |
clear([[]float64][:1]) | _, (float64) = {int}, {float64} | func() { [float64] += {float64} }() | func(p *float64) { *p -= [float64] }(&[[3]float64][1]) |
func() { defer func(x float64) { [float64] -= x }({float64}); [float64] = {float64} }() |
func() { defer func() { if recover() != nil { [int]++ } }(); [float64] = [[]float64][:3][[int]%5] + float64(9/([int]%3)) }()`

var assignables = map[string]string{
	"float64": `[float64]; [float64]; [[]float64][at§({int}, 3)]; [[3]float64][2]; [vec§].x; [*vec§].y; [vec§].w[at§({int}, 2)]; [body§].x; [map[int]float64][at§({int}, 4)]; [[][]float64][1][0]`,
	"int":     `[int]; [vec§].n; [*vec§].n`,
}

func (g *generator) pickAlternative(list, separator string) string {
	// A separator within braces does not count.
	var choices []string
	depth, start := 0, 0
	for i := range len(list) {
		if list[i] == '{' {
			depth++
		} else if list[i] == '}' {
			depth--
		} else if depth == 0 && strings.HasPrefix(list[i:], separator) {
			choices, start = append(choices, list[start:i]), i+len(separator)
		}
	}
	choices = append(choices, list[start:])
	return strings.TrimSpace(choices[g.IntN(len(choices))])
}

// expandTemplate replaces the placeholders of a template.
func (g *generator) expandTemplate(template string, depth int) string {
	var text strings.Builder
	for offset := 0; offset < len(template); offset++ {
		var brackets string
		if i := strings.IndexByte("{<[(", template[offset]); i >= 0 {
			brackets = "{}<>[]()"[2*i : 2*i+2]
		}
		// A bracket after a name or a dot is Go syntax, as in map[int] and new(vec§).
		isGoSyntax := offset > 0 && (brackets == "[]" || brackets == "()") && strings.ContainsAny(template[offset-1:offset], "pwce.")
		kind := -1
		if brackets != "" && !isGoSyntax {
			kind = slices.IndexFunc(typeNames, func(kind string) bool { return strings.HasPrefix(template[offset+1:], kind+brackets[1:]) })
		}
		if kind < 0 {
			text.WriteByte(template[offset])
			continue
		}
		text.WriteString(g.expandPlaceholder(brackets, typeNames[kind], depth))
		offset += len(typeNames[kind]) + 1
	}
	if g.helperCount == 0 {
		return strings.ReplaceAll(text.String(), "HELPER", "math.Ldexp")
	}
	return strings.ReplaceAll(text.String(), "HELPER", fmt.Sprintf("helper%d_§", g.IntN(g.helperCount)))
}

func (g *generator) expandPlaceholder(brackets, kind string, depth int) string {
	switch variables := g.scope[kind]; {
	case brackets == "()":
		return g.expandTemplate(g.pickAlternative(assignables[kind], ";"), 1)
	case brackets == "{}" && productions[kind][0] != "" && g.IntN(3) == 0:
		return "(" + g.pickAlternative(productions[kind][0], ";") + ")"
	case brackets == "[]" || depth <= 0 || g.IntN(4) == 0:
		return variables[g.IntN(len(variables))]
	}
	return g.expandTemplate(g.pickAlternative(productions[kind][1], ";"), depth-1)
}

func (g *generator) declareVariable(kind string) string {
	g.nameCount++
	name := fmt.Sprint("v", g.nameCount)
	g.scope[kind] = append(g.scope[kind], name)
	return name
}

// generateBlock emits n statements in a new scope, which first declares a variable of each type in declares.
func (g *generator) generateBlock(n, depth int, header string, declares ...string) string {
	header, sizes := g.expandTemplate(header, 2), map[string]int{}
	for kind, variables := range g.scope {
		sizes[kind] = len(variables)
	}
	var lines []string
	for i, kind := range declares {
		name := g.declareVariable(kind)
		header, lines = strings.ReplaceAll(header, fmt.Sprint("$", i), name), append(lines, "_ = "+name)
	}
	for range n {
		lines = append(lines, g.generateStatement(depth))
	}
	for kind := range g.scope {
		g.scope[kind] = g.scope[kind][:sizes[kind]]
	}
	return header + "\n" + strings.Join(lines, "\n") + "\n"
}

func (g *generator) generateStatement(depth int) string {
	kind := typeNames[g.IntN(len(typeNames))]
	switch choice := g.IntN(20); {
	case choice < 2:
		value := g.expandTemplate("<"+kind+">", 3)
		return fmt.Sprintf("%s := %s; _ = %[1]s", g.declareVariable(kind), value)
	case choice < 3:
		value := g.expandTemplate("{"+kind+"}", 2)
		return fmt.Sprintf("var %s %s = %s; _ = %[1]s", g.declareVariable(kind), kind, value)
	case choice < 4:
		old, values := g.expandTemplate("[float64]", 0), g.expandTemplate("<float64>, [float64]", 2)
		return fmt.Sprintf("{ %s := %[1]s; %[1]s, w := %s; log += fmt.Sprintln(%[1]s, w) }", old, values)
	case choice < 6:
		return g.expandTemplate("["+kind+"] = {"+kind+"}", 3)
	case choice < 8:
		return g.expandTemplate("log += fmt.Sprintln(<float64>, <int>, <"+typeNames[g.IntN(14)]+">)", 3)
	case choice < 9 && len(g.loops) > 0:
		return g.expandTemplate("if {bool} { "+g.pickAlternative("break;continue", ";")+" "+g.pickAlternative(";"+strings.Join(g.loops, ";"), ";")+" }", 2)
	case choice < 15 || depth == 0:
		return g.expandTemplate(g.pickAlternative(strings.ReplaceAll(simpleStatements, "|\n", "| "), " | "), 2)
	case choice < 17:
		return g.generateLoop(depth - 1)
	}
	return g.generateBranches(depth - 1)
}

func (g *generator) generateBranches(depth int) string {
	b := func(header string, declares ...string) string {
		return g.generateBlock(1+g.IntN(2), depth, header, declares...)
	}
	switch g.IntN(5) {
	case 0:
		return b("if {bool} {") + b("} else if $0 := <float64>; $0 > 1 {", "float64") + b("} else {") + "}"
	case 1:
		return b("switch {\ncase <bool>, <bool>:") + "fallthrough\n" + b("default:") + b("case <bool>:") + "}"
	case 2:
		return b("switch at§({int}, 5) {\ndefault:") + "fallthrough\n" + b("case 0, 3:") + g.expandTemplate("if {bool} { break }\n", 1) + b("case <int>, 1:") + "}"
	case 3:
		return b("switch t := [sized§].(type) {\ncase vec§:\n$0 := t", "vec§") + b("case *vec§, nil:") + b("case meter§:\n$0 := t", "meter§") + "}"
	}
	return b("if {bool} {") + "}"
}

func (g *generator) generateLoop(depth int) string {
	g.nameCount++
	label := fmt.Sprint("loop", g.nameCount)
	g.loops = append(g.loops, label)
	defer func() { g.loops = g.loops[:len(g.loops)-1] }()
	loops := [][]string{
		{"for i := 0; i < 3; i++ {\n$0 := i; closures = append(closures, func() float64 { i += 0; return float64(i) })", "int"},
		{"for $0, iteration := <float64>, 0; iteration < 2; $0, iteration = $0*2, iteration+1 {\nclosures = append(closures, func() float64 { return $0 })", "float64"},
		{"for $0 := range at§([int], 4) {", "int"},
		{"for $0, $1 := range (<[]float64>)[:3] {\np := &$1; closures = append(closures, func() float64 { return *p })", "int", "float64"},
		{"for _, $0 := range [[3]float64] {", "float64"},
		{"for [int], [float64] = range &[[3]float64] {"},
		{"for $0, $1 := range \"aé\" {", "int", "int32"},
		{"for range 2 {\n$0 := [3]float64{<float64>}; view := $0[:]; closures = append(closures, func() float64 { return view[0] })", "[3]float64"},
		{"for $0, iteration := <vec§>, 0; iteration < 2; iteration++ {\nclosures = append(closures, (&$0).size)", "vec§"},
	}
	chosen := loops[g.IntN(len(loops))]
	return label + ":\n" + g.generateBlock(1+g.IntN(3), depth, chosen[0]+"\nif false { continue "+label+" }", chosen[1:]...) + "}"
}

// generateBody emits a func's statements, which append to log.
func (g *generator) generateBody(n, depth int) string {
	const start = `var closures []func() float64
a, b, c, d, e, f, z, m, s, ok := x, n, float32(1.5), uint8(n), int32(-9), uint64(77), complex(x, 1), meter§(2), "s", n > 1
list, array, rows, v := []float64{1, x, 3}, [3]float64{x, 2}, [][]float64{{1, 2}, {3, 4}}, vec§{x: 0.5, y: x}
q, object, table, fn := &vec§{y: 2}, body§{mass: 3}, map[int]float64{0: x}, math.Abs
var some sized§ = v
`
	g.scope = map[string][]string{}
	for i, name := range strings.Fields("a b c d e f z m s ok list array rows v q object some table fn") {
		g.scope[typeNames[i]] = []string{name}
	}
	return start + g.generateBlock(n, depth, "", nil...) +
		"for _, k := range closures { log += fmt.Sprintln(k()) }\n" +
		"log += fmt.Sprintln(a, b, c, d, e, f, z, m, s, ok, list, array, rows, v, *q, object, some.size(), table, fn(1))\n"
}

// generateProgram returns the declarations of the program for seed. Its entry func is named run followed by seed.
func generateProgram(seed int) string {
	g, text := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}, prelude
	for ; g.helperCount < 1; g.helperCount++ {
		text += fmt.Sprintf("func helper%d_§(x float64, n int) (result float64) {\nlog := \"\"\n%sresult += a\nreturn result + float64(len(log))\n}\n", g.helperCount, g.generateBody(3, 1))
	}
	text += "func run§() (log string) {\nx, n := 1.25, 3\n" + g.generateBody(14, 2) + "return\n}\n"
	return strings.ReplaceAll(text, "§", fmt.Sprint(seed))
}
