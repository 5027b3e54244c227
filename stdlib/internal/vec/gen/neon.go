package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// neonOp is an Advanced SIMD instruction on two 64-bit lanes, as its encoding with every register field 0. Go's arm64
// assembler knows few of the floating-point ones, so all are written as words.
type neonOp struct {
	mnemonic string
	encoding uint32
	// isTied is true if the destination is also the first source.
	isTied bool
}

func lookupNEON(mnemonic string) neonOp {
	encoding, ok := map[string]uint32{
		"FADD": 0x4e60d400, "FSUB": 0x4ee0d400, "FMUL": 0x6e60dc00, "FDIV": 0x6e60fc00, "FMLA": 0x4e60cc00, "FMLS": 0x4ee0cc00,
		"FSQRT": 0x6ee1f800, "FNEG": 0x6ee0f800, "FRINTM": 0x4e619800, "FRINTP": 0x4ee18800,
		"FCMEQ": 0x4e60e400, "FCMGE": 0x6e60e400, "FCMGT": 0x6ee0e400, "CMLT": 0x4ee0a800,
		"AND": 0x4e201c00, "ORR": 0x4ea01c00, "EOR": 0x6e201c00, "NOT": 0x6e205800, "BSL": 0x6e601c00,
		"ADD": 0x4ee08400, "SUB": 0x6ee08400, "SHL": 0x4f405400, "USHR": 0x6f000400,
		"EXT": 0x6e004000, "UMAXV": 0x6eb0a800, "FMOV": 0x1e260000, "LD1R": 0x4d40cc00, "FMLA[0]": 0x4fc01000, "FMLA[1]": 0x4fc01800,
	}[mnemonic]
	if !ok {
		panic("no NEON encoding for " + mnemonic)
	}
	return neonOp{mnemonic, encoding, mnemonic == "FMLA" || mnemonic == "FMLS" || mnemonic == "BSL"}
}

// neonValue is a virtual register: an input, a constant, or the result of an instruction.
type neonValue struct {
	op         neonOp
	sources    []*neonValue
	leaf       *node // the input or the constant, if it is one
	isSlowPath bool  // no result: branches if a lane of its source is set
}

// neonProgram is a graph lowered to NEON instructions, in execution order.
type neonProgram struct{ steps, results []*neonValue }

func lowerToNEON(g graph) neonProgram {
	scheduled := g.schedule(func(*opcode) bool { return false })
	var p neonProgram
	values, constants := map[*node]*neonValue{}, map[uint64]*neonValue{}
	record := func(v *neonValue) *neonValue { p.steps = append(p.steps, v); return v }
	apply := func(mnemonic string, sources ...*neonValue) *neonValue {
		return record(&neonValue{op: lookupNEON(mnemonic), sources: sources})
	}
	getValue := func(n *node) *neonValue {
		if !n.is(opConstant) {
			return values[n]
		}
		if constants[n.bits] == nil {
			constants[n.bits] = record(&neonValue{leaf: n})
		}
		return constants[n.bits]
	}
	// compare returns the mask of a comparison, or of its negation.
	compare := func(test comparison, a, b *neonValue) (mask *neonValue, isNegated bool) {
		switch test {
		case less(nil, nil).test:
			return apply("FCMGT", b, a), false
		case lessEqual(nil, nil).test, notAtMost(nil, nil).test:
			return apply("FCMGE", b, a), test == notAtMost(nil, nil).test
		case notAtLeast(nil, nil).test:
			return apply("FCMGE", a, b), true
		case equal(nil, nil).test:
			return apply("FCMEQ", a, b), false
		}
		return apply("AND", apply("FCMEQ", a, a), apply("FCMEQ", b, b)), true
	}
	direct := map[string]string{
		"VADDPD": "FADD", "VSUBPD": "FSUB", "VMULPD": "FMUL", "VDIVPD": "FDIV", "VSQRTPD": "FSQRT",
		"VANDPD": "AND", "VORPD": "ORR", "VXORPD": "EOR", "VPADDQ": "ADD", "VPSUBQ": "SUB",
	}
	for _, n := range scheduled.steps {
		var args []*neonValue
		for _, arg := range n.args {
			args = append(args, getValue(arg))
		}
		var v *neonValue
		switch name := n.op.avx512; name {
		case opInput:
			v = record(&neonValue{leaf: n})
		case opSlowPath:
			mask, isNegated := compare(n.test, args[0], args[1])
			if isNegated {
				mask = apply("NOT", mask)
			}
			record(&neonValue{sources: []*neonValue{mask}, isSlowPath: true})
		case opWhere:
			mask, isNegated := compare(n.test, args[0], args[1])
			if isNegated {
				args[2], args[3] = args[3], args[2]
			}
			v = apply("BSL", mask, args[2], args[3])
		case opWhereSign:
			v = apply("BSL", apply("CMLT", args[0]), args[1], args[2])
		case "VMINPD": // FMIN treats NaN and the sign of 0 differently
			v = apply("BSL", apply("FCMGT", args[1], args[0]), args[0], args[1])
		case "VMAXPD":
			v = apply("BSL", apply("FCMGT", args[0], args[1]), args[0], args[1])
		case "VFMADD":
			v = apply("FMLA", args[2], args[0], args[1])
		case "VFMSUB":
			v = apply("FMLA", apply("FNEG", args[2]), args[0], args[1])
		case "VFNMADD":
			v = apply("FMLS", args[2], args[0], args[1])
		case "VRNDSCALEPD":
			v = apply(map[uint64]string{floor(nil).bits: "FRINTM", ceil(nil).bits: "FRINTP"}[n.bits], args[0])
		case "VPSLLQ":
			v = apply("SHL", args[0])
			v.op.encoding |= uint32(n.bits) << 16
		case "VPSRLQ":
			v = apply("USHR", args[0])
			v.op.encoding |= uint32(128-n.bits) << 16
		default:
			v = apply(direct[name], args...)
		}
		values[n] = v
	}
	for _, result := range scheduled.results {
		p.results = append(p.results, getValue(result))
	}
	return p
}

// neonRegister is the number of a vector register.
type neonRegister uint32

// neonAssembler writes arm64 assembly, and allocates the 32 vector registers.
type neonAssembler struct {
	lines []string
	inUse [32]bool
	// constants is the table that R9 points to. Each entry is stored twice, to fill a vector.
	constants *[]uint64
	// pinnedConstants stay in their registers for a whole loop.
	pinnedConstants map[uint64]neonRegister
	isOverflowed    bool // more than 32 registers were needed
	labelCount      int
}

func (a *neonAssembler) writeLine(format string, args ...any) {
	a.lines = append(a.lines, "\t"+fmt.Sprintf(format, args...))
}

func (a *neonAssembler) newLabel(name string) string {
	a.labelCount++
	return fmt.Sprint(name, a.labelCount)
}

func (a *neonAssembler) bindLabel(label string) { a.lines = append(a.lines, label+":") }

// tryEmit runs emit, and undoes it if it needs too many registers.
func (a *neonAssembler) tryEmit(emit func()) bool {
	saved := *a
	saved.pinnedConstants = maps.Clone(a.pinnedConstants)
	if emit(); !a.isOverflowed {
		return true
	}
	*a = saved
	return false
}

func (a *neonAssembler) allocate(count int) (registers []neonRegister) {
	for range count {
		index := slices.Index(a.inUse[:], false)
		if index < 0 {
			index, a.isOverflowed = 0, true
		}
		a.inUse[index], registers = true, append(registers, neonRegister(index))
	}
	return registers
}

func (a *neonAssembler) release(registers ...neonRegister) {
	for _, r := range registers {
		a.inUse[r] = false
	}
}

// emit writes an instruction with the registers d, n and m, as far as it has them.
func (a *neonAssembler) emit(op neonOp, registers ...neonRegister) {
	var names []string
	for k, r := range registers {
		op.encoding |= uint32(r) << [...]int{0, 5, 16}[k]
		names = append(names, fmt.Sprint(r))
	}
	a.writeLine("WORD $%#08x // %s %s", op.encoding, op.mnemonic, strings.Join(names, ", "))
}

func (a *neonAssembler) move(to, from neonRegister) {
	if to != from {
		a.emit(lookupNEON("ORR"), to, from, from)
	}
}

// transfer loads or stores consecutive vectors, from an offset in elements past the address in a general register.
func (a *neonAssembler) transfer(isLoad bool, registers []neonRegister, base, offset int) {
	for pair := range slices.Chunk(registers, 2) {
		mnemonic, operands, address := "FMOVQ", fmt.Sprintf("F%d", pair[0]), fmt.Sprintf("%d(R%d)", 8*offset, base)
		if len(pair) == 2 {
			mnemonic, operands = map[bool]string{true: "FLDPQ", false: "FSTPQ"}[isLoad], fmt.Sprintf("(F%d, F%d)", pair[0], pair[1])
		}
		if isLoad {
			a.writeLine("%s %s, %s", mnemonic, address, operands)
		} else {
			a.writeLine("%s %s, %s", mnemonic, operands, address)
		}
		offset += 2 * len(pair)
	}
}

func (a *neonAssembler) load(count, base, offset int) []neonRegister {
	registers := a.allocate(count)
	a.transfer(true, registers, base, offset)
	return registers
}

func (a *neonAssembler) store(registers []neonRegister, base, offset int) {
	a.transfer(false, registers, base, offset)
}

// broadcast loads the element that a general register points to into both lanes.
func (a *neonAssembler) broadcast(base int) neonRegister {
	r := a.allocate(1)[0]
	a.emit(lookupNEON("LD1R"), r, neonRegister(base))
	return r
}

func (a *neonAssembler) allocateZeros(count int) []neonRegister {
	registers := a.allocate(count)
	for _, r := range registers {
		a.writeLine("VEOR V%d.B16, V%[1]d.B16, V%[1]d.B16", r)
	}
	return registers
}

const constantBase = 9

func (a *neonAssembler) loadConstant(bits uint64) neonRegister {
	if !slices.Contains(*a.constants, bits) {
		*a.constants = append(*a.constants, bits)
	}
	return a.load(1, constantBase, 2*slices.Index(*a.constants, bits))[0]
}

// withPinnedConstants runs emit with as many of p's constants in registers as leave it enough others. It reports false,
// and emits nothing, if emit needs too many even with none.
func (a *neonAssembler) withPinnedConstants(p neonProgram, emit func()) bool {
	constants := slices.DeleteFunc(slices.Clone(p.steps), func(v *neonValue) bool { return v.leaf == nil || !v.leaf.is(opConstant) })
	for count := len(constants); count >= 0; count-- {
		if a.tryEmit(func() {
			savedInUse := a.inUse
			a.pinnedConstants = map[uint64]neonRegister{}
			for _, v := range constants[:count] {
				a.pinnedConstants[v.leaf.bits] = a.loadConstant(v.leaf.bits)
			}
			emit()
			a.inUse, a.pinnedConstants = savedInUse, nil
		}) {
			return true
		}
	}
	return false
}

// neonBinding says where a program's inputs come from.
type neonBinding struct {
	unroll   int                       // interleaved copies of the program
	pinned   map[string][]neonRegister // inputs that must keep their registers: one for all copies, or one each
	load     func(name string) []neonRegister
	slowPath string // the label to branch to
}

// emitProgram writes interleaved copies of p, and returns the registers of each result, which the caller releases.
func (a *neonAssembler) emitProgram(p neonProgram, b neonBinding) (results [][]neonRegister) {
	lastUses, registers, isPinned := map[*neonValue]int{}, map[*neonValue][]neonRegister{}, map[*neonValue]bool{}
	for i, v := range append(slices.Clip(p.steps), &neonValue{sources: p.results}) {
		for _, source := range v.sources {
			lastUses[source] = i
		}
	}
	for i, v := range p.steps {
		if v.leaf != nil {
			registers[v], isPinned[v] = a.resolveLeaf(v.leaf, b)
			continue
		}
		isFreed := func(source *neonValue) bool { return lastUses[source] == i && !isPinned[source] }
		for copyIndex := range b.unroll {
			var operands []neonRegister
			for _, source := range v.sources {
				operands = append(operands, registers[source][copyIndex%len(registers[source])])
			}
			// A register that all copies share is free only after the last.
			isDead := func(k int) bool {
				return isFreed(v.sources[k]) && (len(registers[v.sources[k]]) > 1 || copyIndex == b.unroll-1)
			}
			registers[v] = append(registers[v], a.emitStep(v, operands, isDead, b.slowPath))
		}
	}
	for _, result := range p.results {
		results = append(results, slices.Repeat(registers[result], b.unroll/len(registers[result])))
	}
	return results
}

func (a *neonAssembler) resolveLeaf(leaf *node, b neonBinding) (_ []neonRegister, isPinned bool) {
	if !leaf.is(opConstant) {
		if registers, ok := b.pinned[leaf.name]; ok {
			return registers, true
		}
		return b.load(leaf.name), false
	}
	if r, ok := a.pinnedConstants[leaf.bits]; ok {
		return []neonRegister{r}, true
	}
	return []neonRegister{a.loadConstant(leaf.bits)}, false
}

// emitStep writes one copy of an instruction, frees the operands for which isDead holds, and returns its destination.
func (a *neonAssembler) emitStep(v *neonValue, operands []neonRegister, isDead func(k int) bool, slowPath string) (dst neonRegister) {
	releaseDead := func(first int) {
		for k := first; k < len(operands); k++ {
			if isDead(k) {
				a.release(operands[k])
			}
		}
	}
	switch {
	case v.isSlowPath:
		a.emit(lookupNEON("UMAXV"), operands[0], operands[0])
		a.emit(lookupNEON("FMOV"), 10, operands[0])
		a.writeLine("CBNZW R10, %s", slowPath)
		releaseDead(0)
	case v.op.isTied:
		if dst = operands[0]; !isDead(0) {
			dst = a.allocate(1)[0]
		}
		a.move(dst, operands[0])
		a.emit(v.op, dst, operands[1], operands[2])
		releaseDead(1)
		a.inUse[dst] = true
	default:
		releaseDead(0)
		dst = a.allocate(1)[0]
		a.emit(v.op, append([]neonRegister{dst}, operands...)...)
	}
	return dst
}

// assign moves results into the pinned registers that carry them to the next iteration, and releases the results.
func (a *neonAssembler) assign(to, results []neonRegister) {
	for k, r := range results {
		a.move(to[k], r)
	}
	a.release(results...)
}
