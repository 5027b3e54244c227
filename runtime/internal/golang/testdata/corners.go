// Each func whose name starts with case returns the same text in a script as it does compiled.
package main

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

func inverse(x float64) float64         { return 1 / x }
func firstInverse(v [2]float64) float64 { return 1 / v[0] }
func try(f func()) (outcome string) {
	defer func() {
		if cause := recover(); cause != nil {
			_, isError := cause.(error)
			outcome = fmt.Sprint("panic ", isError, " ")
		}
	}()
	f()
	return "fine "
}

func caseNegativeZero() string {
	zero := 0.0
	negative := -zero
	return fmt.Sprint(inverse(negative), firstInverse([2]float64{negative, negative}), min(zero, negative), max(negative, zero), negative+0, -0.0, 1/zero, zero/zero, min(math.Inf(-1), math.NaN()))
}

func caseRuntimePanics() string {
	var (
		list    []float64
		table   map[string]int
		pointer *struct{ x float64 }
		f       func()
		boxed   any = "text"
		zero    int
		minus   = -1
	)
	return try(func() { _ = list[0] }) + try(func() { table["a"] = 1 }) + try(func() { pointer.x = 1 }) + try(func() { _ = pointer.x }) + try(f) +
		try(func() { _ = boxed.(int) }) + try(func() { _ = 1 / zero }) + try(func() { _ = 1 << minus }) + try(func() { _ = make([]int, minus) }) +
		try(func() { _ = list[:1] }) + try(func() { _ = [2]float64(list) }) + try(func() { panic(3) }) + try(func() { _ = any(list) == any(list) }) +
		try(func() { _ = table["a"] }) + try(func() { _ = *pointer }) + try(func() { _ = &pointer.x }) + try(func() { _ = "abc"[minus] })
}

func deferred() (log string) {
	for i := range 3 {
		defer func(at int) { log += fmt.Sprint(i, at) }(i * 2)
	}
	defer func() {
		func() { log += fmt.Sprint(recover()) }()
		log += fmt.Sprint(recover())
	}()
	defer func() { panic("second") }()
	panic("first")
}

func doubled() (x float64) {
	defer func() { x *= 2 }()
	return 21
}

func unnamed() float64 {
	x := 1.0
	defer func() { x = 5 }()
	return x
}

func caseDefer() string { return fmt.Sprint(deferred(), doubled(), unnamed()) }

type node struct {
	value    float64
	next     *node
	children []node
	byName   map[string]*node
}

func (n *node) total() float64 {
	if n == nil {
		return 0
	}
	sum := n.value + n.next.total()
	for i := range n.children {
		sum += n.children[i].total()
	}
	return sum
}

func caseLinkedStructs() string {
	var head *node
	for i := range 4 {
		head = &node{value: float64(i), next: head, children: []node{{value: 10}}}
	}
	head.children = append(head.children, node{value: 100, byName: map[string]*node{"head": head}})
	link := &head.next
	*link = (*link).next
	return fmt.Sprint(head.total(), head.children[1].byName["head"] == head, len(head.children))
}

type celsius float64
type kelvin float64

func (c celsius) String() string { return strconv.FormatFloat(float64(c), 'f', 1, 64) + " C" }

type rangeError struct{ at float64 }

func (e *rangeError) Error() string { return fmt.Sprint("out of range at ", e.at) }

func bounded(x float64) (float64, error) {
	if x > 1 {
		return 0, &rangeError{x}
	}
	return x, nil
}

func caseInterfaces() (log string) {
	for _, v := range []any{celsius(1), kelvin(1), 1.0, nil, []int{1}, errors.New("e"), &rangeError{2}, (*node)(nil), 'a', struct{ A int }{1}} {
		switch v := v.(type) {
		case fmt.Stringer:
			log += v.String()
		case kelvin, float64:
			log += fmt.Sprint("number", v, v == any(1.0))
		case nil:
			log += "nil"
		case error:
			log += v.Error()
		case interface{ total() float64 }:
			log += fmt.Sprint(v.total(), v == nil)
		default:
			log += fmt.Sprintf("%v", v)
		}
	}
	_, err := bounded(2)
	wrapped := fmt.Errorf("outer: %w", err)
	_, own := errors.Unwrap(wrapped).(*rangeError)
	counts := map[any]int{celsius(1): 1, kelvin(1): 2, 1.0: 3}
	return log + fmt.Sprintf("%v %v %v %5.2f %v %v", wrapped, errors.Is(wrapped, err), own, celsius(3), celsius(3), counts[kelvin(1)])
}

type reading struct {
	place string
	Heat  celsius
	parts []float64
}

func casePrinting() string {
	r := reading{"roof", 4, []float64{1, 2}}
	return fmt.Sprintf("%v %+v %v %+v %v %v %6.2f", r, r, &r, []reading{r}, []celsius{1, 2}, map[string]celsius{"a": 1}, []kelvin{1})
}

type byHeat []reading

func (b byHeat) Len() int           { return len(b) }
func (b byHeat) Less(i, j int) bool { return b[i].Heat < b[j].Heat }
func (b byHeat) Swap(i, j int)      { b[i], b[j] = b[j], b[i] }

func caseSorting() string {
	list := []reading{{place: "a", Heat: 3}, {place: "b", Heat: 1}, {place: "c", Heat: 2}}
	sort.Sort(byHeat(list))
	log := list[0].place
	sort.Slice(list, func(i, j int) bool { return list[i].place > list[j].place })
	numbers := []float64{3, 1, 2}
	sort.Sort(sort.Reverse(sort.Float64Slice(numbers)))
	own := byHeat(list)
	sort.Slice(own, func(i, j int) bool { return own[i].place < own[j].place })
	return fmt.Sprint(log, list[0].place, numbers, sort.SearchFloat64s([]float64{1, 2, 3}, 2.5))
}

type number interface{ ~int | ~float64 }

func mapped[T, U any](list []T, f func(T) U) (out []U) {
	for _, x := range list {
		out = append(out, f(x))
	}
	return out
}

func half[T number](x T) T { return x / 2 }

type stack[T any] struct{ items []T }

func (s *stack[T]) push(x T) { s.items = append(s.items, x) }
func (s *stack[T]) pop() (top T, ok bool) {
	if len(s.items) == 0 {
		return
	}
	top, s.items = s.items[len(s.items)-1], s.items[:len(s.items)-1]
	return top, true
}

func shown[T fmt.Stringer](x T) string { return x.String() }

func caseGenerics() string {
	var s stack[kelvin]
	s.push(half(kelvin(3)))
	a, _ := s.pop()
	b, ok := s.pop()
	return fmt.Sprint(mapped([]int{1, 3}, half), mapped([]float64{1, 3}, half[float64]), mapped([]int{4}, strconv.Itoa), a, b, ok, shown(celsius(2)))
}

type counter struct{ n int }

func (c counter) get() int { return c.n }
func (c *counter) add()    { c.n++ }

type labelled struct {
	*counter
	strings.Builder
	fmt.Stringer
}

func caseMethods() string {
	c := counter{1}
	get, add := c.get, c.add
	add()
	(*counter).add(&c)
	l := labelled{counter: &c, Stringer: celsius(5)}
	l.add()
	l.WriteString("built")
	fmt.Fprintf(&l.Builder, "%d", 7)
	return fmt.Sprint(get(), counter.get(c), l.n, l.Builder.String(), l.Stringer.String())
}

func caseJumps() (log string) {
	i := 0
again:
	x := i * 2
	keep := &x
	if i++; i < 3 {
		log += fmt.Sprint(*keep)
		goto again
	}
	for j := 0; j < 5; j++ {
		j++
		func() { log += fmt.Sprint(j) }()
	}
	var fib func(int) int
	fib = func(n int) int {
		if n < 2 {
			return n
		}
		return fib(n-1) + fib(n-2)
	}
	next := func() func() int { n := 0; return func() int { n++; return n } }
	one, other := next(), next()
	return log + fmt.Sprint(fib(10), one(), one(), other(), one() > 0 || one() > 0, one())
}

func caseMapsAndStrings() string {
	type key struct{ i, j int }
	grid, lists := map[key]float64{{1, 2}: 3}, map[string][]int{}
	grid[key{1, 2}] *= 2
	grid[key{0, 0}]++
	lists["a"] = append(lists["a"], 1)
	lists["a"][0]++
	total := 0.0
	for k, v := range grid {
		total += v * float64(k.j+1)
	}
	text := []byte("héllo")
	copy(text, "j")
	text = append(text, "!"...)
	return fmt.Sprint(total, lists, string(text), []rune("hé"), "héllo"[1:3], strings.Fields(" a b "), strings.Map(func(r rune) rune { return r + 1 }, "ab"))
}

func casePackages() string {
	random := rand.New(rand.NewPCG(1, 2))
	value, err := strconv.ParseFloat("1e3x", 64)
	whole, part := math.Modf(-2.5)
	span := 90 * time.Second
	span += time.Duration(value+1) * time.Minute / 2
	var small int8 = -128
	return fmt.Sprint(random.NormFloat64(), random.IntN(9), value, err, whole, part, cmplx.Exp(1i*math.Pi), bits.OnesCount(255), span, span.Minutes(), span > time.Minute,
		math.MaxFloat64, math.SmallestNonzeroFloat64, math.MinInt64, float32(math.MaxFloat32), -small, small/-1, uint32(1<<32-1), complex64(complex(value, 0.1))*2)
}

func caseArrays() string {
	a := [2][2]float64{{1, 2}, {3, 4}}
	b, p := a, &a
	b[0][0], p[1][1] = 9, 8
	a[0], a[1] = a[1], a[0]
	for i, row := range a {
		a[1][0] = 100
		b[i][1] = row[0]
	}
	points := []*counter{{1}, {2}}
	points[0], points[0].n = points[1], 5
	shared := make([]int, 2, 4)
	left, right := append(shared, 1), append(shared, 2)
	return fmt.Sprint(a, b, len(p), *points[0], left, right, cap(shared[1:2:3]))
}

func caseSlices() string {
	numbers, heats := []float64{3, math.NaN(), -1, 2}, []kelvin{2, 1}
	sorted := slices.Clone(numbers)
	slices.Sort(sorted)
	slices.Sort(heats)
	at, found := slices.BinarySearch(sorted, 2.5)
	words := slices.Concat([]string{"bb", "a"}, slices.Repeat([]string{"ccc"}, 2))
	slices.SortStableFunc(words, func(a, b string) int { return len(b) - len(a) })
	slices.Reverse(words)
	return fmt.Sprint(numbers, sorted, heats, at, found, words, slices.Max(numbers), slices.Min[[]kelvin](heats), slices.Index(words, "bb"),
		slices.Contains(numbers, math.NaN()), slices.Equal(sorted[1:], []float64{-1, 2, 3}), slices.IsSorted(sorted), slices.Clone([]int(nil)) == nil,
		try(func() { slices.Max([]int{}) }))
}

type step func(float64) float64

func (s step) then(next step) step { return func(x float64) float64 { return next(s(x)) } }

type machine struct {
	state func(*machine) bool
	hooks map[string]step
	turns int
}

func nowhere() (f func(), err error) { return }

func caseFuncValues() string {
	var none step
	copied := none
	missing, _ := nowhere()
	list := []step{math.Abs, nil, step(math.Sqrt).then(inverse)}
	pointer := &list[1]
	*pointer = list[0]
	list[0], list[2] = list[2], list[0]
	m := machine{hooks: map[string]step{"a": inverse}}
	m.state = func(m *machine) bool {
		if m.turns++; m.turns == 3 {
			m.state = nil
		}
		return true
	}
	for m.state != nil && m.state(&m) {
	}
	first := inverse
	call := func() float64 { return first(4) }
	first = math.Sqrt
	format := fmt.Sprintf
	return fmt.Sprint(none == nil, copied == nil, missing == nil, m.hooks["b"] == nil, m.hooks["a"] != nil, list[0](4), list[1](-2), m.turns, call(), format("%d%d", 1, 2))
}

func divide(a, b int) (quotient, remainder int, err error) {
	if b == 0 {
		err = errors.New("zero")
		return
	}
	quotient, remainder = a/b, a%b
	return remainder, quotient, nil
}

func forwarded(a, b int) (any, any, error) { return divide(a, b) }
func ignoring(_ int, _ string, x float64) (_ int, y float64) {
	y = x
	return
}

type flag bool

func caseResultsAndDeclarations() string {
	a, b, err := forwarded(7, 2)
	var c, _, failure = divide(1, 0)
	_, y := ignoring(1, "", 2)
	var on flag = a == 1
	var boxed any
	var found flag
	boxed, found = map[string]float64{"a": 2}["a"]
	type local struct{ _, x int }
	var count uint8
	for count = range 3 {
	}
	const shift = 2.0
	if x := 1; x > 5 {
	} else if x := x + 1; x == 2 {
		c += x << shift
	}
	switch x := 5; any(x) {
	case 5.0:
		c += 100
	case 5:
		c += 1000
	}
	switch on {
	case !found:
		c = 0
	case true:
		c++
	}
	return fmt.Sprint(a, b, err, c, failure, y, on, boxed, found, local{1, 2} == local{3, 2}, count, []int{1, 2}[1.0], len(make([]int, 1e1)))
}

func solveByRecursion(depth int, trail *[]int) (sum int) {
	own := [2]int{depth, 1}
	add := func() { sum += own[0] }
	if depth > 0 {
		sum = solveByRecursion(depth-1, trail) + solveByRecursion(depth-1, trail)
	}
	add()
	*trail = append(*trail, own[0])
	return sum
}

func caseFramesAndPointers() string {
	var trail []int
	var kept []*float64
	for i := range 3 {
		var x float64
		x += float64(i)
		kept = append(kept, &x, new(float64))
		*kept[len(kept)-1]++
	}
	x := 1.0
	p := &x
	pp := &p
	x, **pp = 2, 3
	x = -x
	func() { func() { x = x*2 + *p }() }()
	grid := make([][3]counter, 2)
	grid[1][2].add()
	row := grid[1]
	row[2].add()
	named := sort.Float64Slice{2, 1}
	named = append(named, 0)
	for i := range named {
		named[i] *= 2
	}
	named[:2].Sort()
	return fmt.Sprint(solveByRecursion(2, &trail), trail, *kept[0], *kept[2], *kept[5], x, grid, row, named, len(named), []float64(named)[2])
}

func caseIntegers() string {
	var (
		a int8   = -7
		b uint16 = 65535
		c uint32 = 1 << 31
		d int64  = math.MinInt64
		e uint   = 70
		x        = -2.9
		r        = 'é'
	)
	b++
	b--
	return fmt.Sprint(a>>1, a<<5, a>>e, a/2, a%2, ^a, uint8(a), uint64(a), b*b, b+2 > b, int16(b), c*2, c>>e, int32(c), -c, d-1, d/-1, -d, float32(d+1), float64(uint64(d)),
		int(x), int8(x), float32(x), string(r), r+1, max(a, -9, 3), min("b", "ab"), c&^(c>>1), c|1, 7/2*x, x/0 < 0, complex(x, 1) == complex(x, 1))
}

type anyRange struct{}

func (anyRange) Error() string        { return "any range" }
func (anyRange) Is(target error) bool { _, ok := target.(*rangeError); return ok }

type several []error

func (s several) Error() string   { return "several" }
func (s several) Unwrap() []error { return s }

func caseErrorTrees() string {
	first, other := errors.New("first"), errors.New("other")
	tree := fmt.Errorf("outer: %w", &several{first, anyRange{}})
	return fmt.Sprint(errors.Is(tree, first), errors.Is(tree, other), errors.Is(tree, &rangeError{1}), errors.Is(anyRange{}, first), errors.Unwrap(errors.Unwrap(tree)))
}
