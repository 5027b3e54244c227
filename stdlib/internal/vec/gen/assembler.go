package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// maxUnroll is the maximum number of vectors that a loop interleaves to hide instruction latency.
const maxUnroll = 4

// An isa is an instruction set: the suffix of its functions, its lanes and its vector registers.
type isa struct {
	suffix           string
	lanes, registers int
}

func (s isa) isAVX512() bool { return s.lanes == 8 }

func (s isa) mnemonic(op *opcode) string {
	if s.isAVX512() {
		return op.avx512
	}
	return op.avx2
}

// vector is the index of a vector register. They are allocated here, not by avo, which would give an AVX2 kernel
// registers that only AVX-512 has.
type vector int

// assembler emits functions for one instruction set. It encapsulates the differences between the sets.
type assembler struct {
	*build.Context
	isa
	constants []uint64
	inUse     []bool
	tailMask  operand.Op // the mask of the active lanes in the last, partial vector
	labels    int
}

func (a *assembler) beginFunction(name, signature string) {
	a.Function(name + a.suffix)
	a.Attributes(attr.NOSPLIT)
	a.Pragma("noescape")
	a.SignatureExpr(signature)
	a.inUse, a.labels = nil, 0
}

func (a *assembler) emitReturn() {
	if len(a.inUse) > a.registers {
		panic(fmt.Sprintf("a kernel needs %d vector registers, but %s has %d", len(a.inUse), a.suffix, a.registers))
	}
	a.VZEROUPPER()
	a.RET()
}

// selectUnroll returns the first unroll factor among choices for which emit fits in the registers, or 1.
func (a *assembler) selectUnroll(emit func(trial *assembler, unroll int), choices ...int) int {
	for _, unroll := range choices {
		trial := &assembler{Context: build.NewContext(), isa: a.isa, inUse: slices.Clone(a.inUse), tailMask: a.tailMask}
		trial.Function("trial")
		if emit(trial, unroll); len(trial.inUse) <= a.registers {
			return unroll
		}
	}
	return 1
}

func (a *assembler) loadParam(name string) reg.Register { return a.Load(a.Param(name), a.GP64()) }

func (a *assembler) newCounter() reg.Register {
	r := a.GP64()
	a.XORQ(r, r)
	return r
}

func (a *assembler) newLabel(purpose string) operand.LabelRef {
	a.labels++
	return operand.LabelRef(fmt.Sprint(purpose, a.labels))
}

func (a *assembler) bindLabel(label operand.LabelRef) { a.Label(string(label)) }

// emitLoop emits a loop that runs body and advances i by step, while i + step <= n.
func (a *assembler) emitLoop(i, n reg.Register, step int, body func()) {
	top, done, last := a.newLabel("loop"), a.newLabel("done"), a.GP64()
	a.LEAQ(operand.Mem{Base: n, Disp: -step}, last)
	a.CMPQ(i, last)
	a.JG(done)
	a.bindLabel(top)
	body()
	a.ADDQ(operand.I32(int32(step)), i)
	a.CMPQ(i, last)
	a.JLE(top)
	a.bindLabel(done)
}

// element is the address of element i+offset of the array at base.
func element(base, i reg.Register, offset int) operand.Mem {
	if i == nil {
		return operand.Mem{Base: base, Disp: 8 * offset}
	}
	return operand.Mem{Base: base, Index: i, Scale: 8, Disp: 8 * offset}
}

func (a *assembler) allocate() vector {
	v := slices.Index(a.inUse, false)
	if v < 0 {
		v, a.inUse = len(a.inUse), append(a.inUse, false)
	}
	a.inUse[v] = true
	return vector(v)
}

func (a *assembler) release(vectors ...vector) {
	for _, v := range vectors {
		a.inUse[v] = false
	}
}

// register wraps around when there are too few registers, which emitReturn then rejects.
func (a *assembler) register(v vector) reg.Register {
	width := reg.S256
	if a.isAVX512() {
		width = reg.S512
	}
	return reg.Vector.Lookup(reg.Index(int(v)%a.registers), width)
}

// emit writes an instruction between registers. Its operands are in Go's order, with the destination last.
func (a *assembler) emit(mnemonic string, operands ...any) {
	instruction := &ir.Instruction{Opcode: mnemonic}
	for _, o := range operands {
		if v, ok := o.(vector); ok {
			o = a.register(v)
		}
		instruction.Operands = append(instruction.Operands, o.(operand.Op))
	}
	a.Instruction(instruction)
}

func (a *assembler) move(from, to vector) {
	if from != to {
		a.emit("VMOVAPD", from, to)
	}
}

func (a *assembler) allocateZero() vector {
	v := a.allocate()
	a.emit("VXORPD", v, v, v)
	return v
}

func (a *assembler) broadcast(from operand.Mem) vector {
	v := a.allocate()
	a.VBROADCASTSD(from, a.register(v))
	return v
}

func (a *assembler) dataAddress(name string, offset int) operand.Mem {
	return operand.NewDataAddr(operand.NewStaticSymbol(name), 8*offset)
}

func (a *assembler) loadConstant(bits uint64) vector {
	if !slices.Contains(a.constants, bits) {
		a.constants = append(a.constants, bits)
	}
	return a.broadcast(a.dataAddress("constants", slices.Index(a.constants, bits)))
}

// emitTables ends a file with the constants that its functions use.
func (a *assembler) emitTables() {
	table := func(name string, words []uint64) {
		a.StaticGlobal(name)
		a.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, w := range words {
			a.AppendDatum(operand.U64(w))
		}
	}
	table("constants", a.constants)
	if !a.isAVX512() {
		table("laneNumbers", []uint64{0, 1, 2, 3})
	}
}

// reserveTailMask allocates the register of the tail mask.
func (a *assembler) reserveTailMask() {
	if a.tailMask = reg.K7; !a.isAVX512() {
		a.tailMask = a.register(a.allocate())
	}
}

// setTailMask activates the first count lanes, or all if there are fewer; count is below 256.
func (a *assembler) setTailMask(count reg.Register) {
	if a.isAVX512() {
		mask := a.GP64()
		a.MOVQ(operand.I32(-1), mask)
		a.BZHIQ(count, mask, mask)
		a.KMOVB(mask.As32(), a.tailMask)
		return
	}
	low := reg.Vector.Lookup(a.tailMask.(reg.Physical).PhysicalIndex(), reg.S128)
	a.VMOVQ(count, low)
	a.VPBROADCASTQ(low, a.tailMask)
	a.VPCMPGTQ(a.dataAddress("laneNumbers", 0), a.tailMask, a.tailMask)
}

// load gives zeros in the lanes that are masked off, and does not touch their memory.
func (a *assembler) load(from operand.Mem, masked bool) vector {
	v := a.allocate()
	switch {
	case !masked:
		a.VMOVUPD(from, a.register(v))
	case a.isAVX512():
		a.VMOVUPD_Z(from, a.tailMask, a.register(v))
	default:
		a.VMASKMOVPD(from, a.tailMask, a.register(v))
	}
	return v
}

// store also releases v.
func (a *assembler) store(v vector, to operand.Mem, masked bool) {
	switch {
	case !masked:
		a.VMOVUPD(a.register(v), to)
	case a.isAVX512():
		a.VMOVUPD(a.register(v), a.tailMask, to)
	default:
		a.VMASKMOVPD(a.register(v), a.tailMask, to)
	}
	a.release(v)
}

// blend sets to = then where the mask that emitMask writes is set, and otherwise elsewhere.
func (a *assembler) blend(emitMask func(mask any), then, otherwise, to vector) {
	if a.isAVX512() {
		emitMask(reg.K1)
		a.emit("VBLENDMPD", then, otherwise, reg.K1, to)
		return
	}
	mask := a.allocate()
	emitMask(mask)
	a.emit("VBLENDVPD", mask, then, otherwise, to)
	a.release(mask)
}

func (a *assembler) blendBySign(sign, set, clear, to vector) {
	if a.isAVX512() {
		a.blend(func(mask any) { a.emit("VPMOVQ2M", sign, mask) }, set, clear, to)
	} else {
		a.emit("VBLENDVPD", sign, set, clear, to)
	}
}

// jumpIfAny jumps if the comparison holds in any lane, or in any lane of the tail.
func (a *assembler) jumpIfAny(test comparison, x, y []vector, masked bool, target operand.LabelRef) {
	var all, one, among any = reg.K1, reg.K2, reg.K1
	join, probe := "KORB", "KTESTB"
	if !a.isAVX512() {
		first, second := a.allocate(), a.allocate()
		defer a.release(first, second)
		all, one, among, join, probe = first, second, first, "VORPD", "VTESTPD"
	}
	a.emit("VCMPPD", operand.U8(test.predicate), y[0], x[0], all)
	for copyIndex := 1; copyIndex < len(x); copyIndex++ {
		a.emit("VCMPPD", operand.U8(test.predicate), y[copyIndex], x[copyIndex], one)
		a.emit(join, one, all, all)
	}
	if masked {
		among = a.tailMask
	}
	a.emit(probe, among, all)
	a.JNE(target)
}

// swapLanes returns v with its adjacent groups of the given number of lanes exchanged.
func (a *assembler) swapLanes(v vector, group int) vector {
	to := a.allocate()
	switch {
	case group == 1:
		a.emit("VPERMILPD", operand.U8(0x55), v, to)
	case !a.isAVX512():
		a.emit("VPERM2F128", operand.U8(1), v, v, to)
	case group == 2:
		a.emit("VSHUFF64X2", operand.U8(0xb1), v, v, to)
	default:
		a.emit("VSHUFF64X2", operand.U8(0x4e), v, v, to)
	}
	return to
}

// transpose takes a square matrix of lanes, one vector per row, and returns its columns.
func (a *assembler) transpose(rows []vector) []vector {
	rows = slices.Clone(rows)
	for gap := 1; gap < a.lanes; gap *= 2 {
		for i := range rows {
			if i&gap != 0 {
				continue
			}
			x, y, even := rows[i], rows[i+gap], a.allocate()
			switch {
			case gap == 1:
				a.emit("VUNPCKLPD", y, x, even)
				a.emit("VUNPCKHPD", y, x, y)
			case a.isAVX512():
				a.emit("VSHUFF64X2", operand.U8(0x88), y, x, even)
				a.emit("VSHUFF64X2", operand.U8(0xdd), y, x, y)
			default:
				a.emit("VPERM2F128", operand.U8(0x20), y, x, even)
				a.emit("VPERM2F128", operand.U8(0x31), y, x, y)
			}
			a.release(x)
			rows[i] = even
		}
	}
	return rows
}

// storeFirstLane writes the first lane of v, and releases v.
func (a *assembler) storeFirstLane(v vector, to operand.Mem) {
	a.VMOVSD(reg.Vector.Lookup(reg.Index(int(v)%a.registers), reg.S128), to)
	a.release(v)
}

// resolveAddress returns the stack address of an argument or a result.
func resolveAddress(component gotypes.Component) operand.Mem {
	basic, err := component.Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}
