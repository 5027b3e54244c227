package main

import (
	"math"
	"slices"
)

// node is one operation on the 64 bits of a lane. A kernel is described once, as a graph of nodes, and is emitted from
// that graph for every instruction set, so all of them give the same bits.
type node struct {
	op   *opcode
	args []*node
	test comparison // of an opWhere or an opSlowPath node
	bits uint64     // of a constant, or a shift's count, or a rounding mode
	name string     // of an input
	next *node      // scheduled immediately after this node
}

// opcode holds an operation's form in each instruction set. A set without one uses expansion.
type opcode struct {
	avx512, avx2 string
	portable     string // a Go format string for the arguments, then the immediate
	integer      bool   // the portable form takes and returns uint64
	immediate    bool
	fused        bool // the mnemonic lacks its operand order and type
	expansion    func() *node
}

func newOpcode(mnemonic, portable string) *opcode {
	return &opcode{avx512: mnemonic, avx2: mnemonic, portable: portable}
}

func (o *opcode) markInteger() *opcode { o.integer = true; return o }

func (o *opcode) apply(args ...*node) *node { return &node{op: o, args: args} }

func (o *opcode) applyImmediate(immediate uint64, a *node) *node {
	o.immediate = true
	return &node{op: o, args: []*node{a}, bits: immediate}
}

// Operations that the emitters treat specially go by these names.
const (
	opInput     = "input"
	opConstant  = "constant"
	opWhere     = "where"
	opWhereSign = "whereSign"
	opSlowPath  = "slowPath"
	opXor3      = "VPTERNLOGQ"
)

func (n *node) is(name string) bool { return n.op.avx512 == name }

// scheduleNext schedules next immediately after n, which shortens the live ranges of its operands. It returns next.
func (n *node) scheduleNext(next *node) *node {
	n.next = next
	return next
}

func input(name string) *node { return &node{op: newOpcode(opInput, ""), name: name} }
func word(bits uint64) *node  { return &node{op: newOpcode(opConstant, ""), bits: bits} }
func number(x float64) *node  { return word(math.Float64bits(x)) }

func add(a, b *node) *node { return newOpcode("VADDPD", "%s + %s").apply(a, b) }
func sub(a, b *node) *node { return newOpcode("VSUBPD", "%s - %s").apply(a, b) }
func div(a, b *node) *node { return newOpcode("VDIVPD", "%s / %s").apply(a, b) }
func sqrt(a *node) *node   { return newOpcode("VSQRTPD", "math.Sqrt(%s)").apply(a) }

// mul converts its product, which forbids the Go compiler to fuse it with a sum.
func mul(a, b *node) *node { return newOpcode("VMULPD", "float64(%s * %s)").apply(a, b) }

func fused(mnemonic, portable string, a, b, c *node) *node {
	return (&opcode{avx512: mnemonic, avx2: mnemonic, portable: portable, fused: true}).apply(a, b, c)
}

// fma, fms and fnma are a*b + c, a*b - c and c - a*b, rounded once.
func fma(a, b, c *node) *node  { return fused("VFMADD", "math.FMA(%s, %s, %s)", a, b, c) }
func fms(a, b, c *node) *node  { return fused("VFMSUB", "math.FMA(%s, %s, -%s)", a, b, c) }
func fnma(a, b, c *node) *node { return fused("VFNMADD", "math.FMA(-%s, %s, %s)", a, b, c) }

// minPD and maxPD return b if either operand is NaN, or if both are zeros.
func minPD(a, b *node) *node { return newOpcode("VMINPD", "minPD(%s, %s)").apply(a, b) }
func maxPD(a, b *node) *node { return newOpcode("VMAXPD", "maxPD(%s, %s)").apply(a, b) }

func floor(a *node) *node { return rounding("math.Floor(%[1]s)").applyImmediate(9, a) }
func ceil(a *node) *node  { return rounding("math.Ceil(%[1]s)").applyImmediate(10, a) }

func rounding(portable string) *opcode {
	return &opcode{avx512: "VRNDSCALEPD", avx2: "VROUNDPD", portable: portable}
}

func and(a, b *node) *node      { return newOpcode("VANDPD", "%s & %s").markInteger().apply(a, b) }
func or(a, b *node) *node       { return newOpcode("VORPD", "%s | %s").markInteger().apply(a, b) }
func xor(a, b *node) *node      { return newOpcode("VXORPD", "%s ^ %s").markInteger().apply(a, b) }
func addWords(a, b *node) *node { return newOpcode("VPADDQ", "%s + %s").markInteger().apply(a, b) }
func subWords(a, b *node) *node { return newOpcode("VPSUBQ", "%s - %s").markInteger().apply(a, b) }

func shiftLeft(a *node, count uint64) *node {
	return newOpcode("VPSLLQ", "%s << %s").markInteger().applyImmediate(count, a)
}
func shiftRight(a *node, count uint64) *node {
	return newOpcode("VPSRLQ", "%s >> %s").markInteger().applyImmediate(count, a)
}

func rotateLeft(a *node, count uint64) *node {
	return (&opcode{avx512: "VPROLQ", portable: "bits.RotateLeft64(%s, %s)", integer: true, expansion: func() *node {
		return or(shiftLeft(a, count), shiftRight(a, 64-count))
	}}).applyImmediate(count, a)
}

func xor3(a, b, c *node) *node {
	return (&opcode{avx512: opXor3, expansion: func() *node { return xor(xor(a, b), c) }}).apply(a, b, c)
}

// maxWord is the maximum of two words below 2^63.
func maxWord(a, b *node) *node {
	return (&opcode{avx512: "VPMAXUQ", expansion: func() *node { return whereSign(subWords(a, b), b, a) }}).apply(a, b)
}

// scale is a * 2^k rounded once, for an integer k within 2000 of zero and an a of order one.
func scale(a, k *node) *node {
	return (&opcode{avx512: "VSCALEFPD", expansion: func() *node {
		half := sub(fma(k, number(0.5), number(roundingBias)), number(roundingBias))
		return mul(mul(a, exp2Integer(half)), exp2Integer(sub(k, half)))
	}}).apply(a, k)
}

// Adding roundingBias to a small number rounds it to an integer, which the low bits of the sum then hold.
const roundingBias = 0x1.8p52

func exp2Integer(k *node) *node { return shiftLeft(add(k, number(roundingBias+1023)), 52) }

const signBit = 1 << 63

func abs(a *node) *node    { return and(a, word(signBit-1)) }
func neg(a *node) *node    { return xor(a, word(signBit)) }
func signOf(a *node) *node { return and(a, word(signBit)) }

type comparison struct {
	predicate uint8
	portable  string
}

type condition struct {
	test comparison
	a, b *node
}

func less(a, b *node) condition       { return condition{comparison{0x11, "%s < %s"}, a, b} }
func lessEqual(a, b *node) condition  { return condition{comparison{0x12, "%s <= %s"}, a, b} }
func equal(a, b *node) condition      { return condition{comparison{0x00, "%s == %s"}, a, b} }
func notAtMost(a, b *node) condition  { return condition{comparison{0x16, "!(%s <= %s)"}, a, b} }
func notAtLeast(a, b *node) condition { return condition{comparison{0x19, "!(%s >= %s)"}, a, b} }

func eitherNaN(a, b *node) condition {
	return condition{comparison{0x03, "math.IsNaN(%s) || math.IsNaN(%s)"}, a, b}
}

func where(c condition, then, otherwise *node) *node {
	return &node{op: newOpcode(opWhere, ""), args: []*node{c.a, c.b, then, otherwise}, test: c.test}
}

// whereSign chooses by the top bit of sign.
func whereSign(sign, set, clear *node) *node {
	return newOpcode(opWhereSign, "").apply(sign, set, clear)
}

// polynomial takes the coefficients lowest first. A long one does its small terms as two chains in x^2, to halve
// the latency, and only the leading terms by Horner's rule.
func polynomial(x *node, coefficients ...float64) *node {
	const leading, long = 3, 10
	horner := func(x, sum *node, from, to, step int) *node {
		for i := from + (to-1-from)/step*step; i >= from; i -= step {
			if sum == nil {
				sum = number(coefficients[i])
			} else {
				sum = fma(sum, x, number(coefficients[i]))
			}
		}
		return sum
	}
	n := len(coefficients)
	if n < long {
		return horner(x, nil, 0, n, 1)
	}
	square := mul(x, x)
	return horner(x, fma(horner(square, nil, leading+1, n, 2), x, horner(square, nil, leading, n, 2)), 0, leading, 1)
}

// graph computes results unless one of slowPaths holds, which sends the lane to package vec's slowpath.go.
type graph struct {
	results   []*node
	slowPaths []condition
}

func newGraph(result *node, slowPaths ...condition) graph { return graph{[]*node{result}, slowPaths} }

// program is a graph in execution order, lowered to the operations of one instruction set.
type program struct {
	steps, results []*node
}

// schedule orders g depth first, and tests each slow-path condition as soon as its operand is computed.
func (g graph) schedule(isSupported func(*opcode) bool) program {
	var p program
	scheduled := map[*node]*node{}
	var visit func(n *node) *node
	visit = func(n *node) *node {
		if scheduled[n] != nil {
			return scheduled[n]
		}
		if n.op.expansion != nil && !isSupported(n.op) {
			scheduled[n] = visit(n.op.expansion())
			return scheduled[n]
		}
		step := *n
		step.args = nil
		for _, arg := range n.args {
			step.args = append(step.args, visit(arg))
		}
		if scheduled[n] != nil { // as the next of one of its arguments
			return scheduled[n]
		}
		scheduled[n] = &step
		if !n.is(opConstant) {
			p.steps = append(p.steps, &step)
		}
		if n.next != nil {
			visit(n.next)
		}
		for _, c := range g.slowPaths {
			if c.a == n {
				visit(&node{op: newOpcode(opSlowPath, ""), args: []*node{c.a, c.b}, test: c.test})
			}
		}
		return &step
	}
	for _, result := range g.results {
		p.results = append(p.results, visit(result))
	}
	for _, c := range g.slowPaths {
		visit(c.a)
	}
	p.steps = hoistLastUses(p.steps)
	return p
}

// hoistLastUses is list scheduling that prefers a ready step that frees a register, to allow more unrolling.
func hoistLastUses(waiting []*node) (order []*node) {
	frees := func(n *node) bool {
		ready := !slices.ContainsFunc(n.args, func(arg *node) bool { return slices.Contains(waiting, arg) })
		return ready && slices.ContainsFunc(n.args, func(arg *node) bool {
			return !arg.is(opConstant) && !slices.ContainsFunc(waiting, func(other *node) bool {
				return other != n && slices.Contains(other.args, arg)
			})
		})
	}
	for len(waiting) > 0 {
		i := max(slices.IndexFunc(waiting, frees), 0)
		order = append(order, waiting[i])
		waiting = slices.Delete(waiting, i, i+1)
	}
	return order
}
