package tape

import "encoding/binary"

const (
	// vectorLanes is the number of values in an AVX register.
	vectorLanes = 4
	// allocatableRegisters is the number of AVX registers that hold nodes. The two above them are temporaries.
	allocatableRegisters = 14

	temporary0 location = allocatableRegisters
	temporary1 location = allocatableRegisters + 1
	// unusedOperand is the encoding of an absent first source.
	unusedOperand location = 0
)

// The first slots of a nativeProgram hold the constants that the encodings read.
const (
	signMaskSlot slot = iota
	zeroSlot
	oneSlot
	nanSlot
)

// location is an AVX register if it is not negative, and otherwise the complement of a slot.
type location int32

func locateSlot(s slot) location { return location(^s) }

// opcode is a VEX-encoded instruction on doubles.
type opcode struct {
	opcodeMap, code byte
	hasScalarForm   bool
}

func getArithmeticOpcode(code byte) opcode { return opcode{1, code, true} }
func getBitwiseOpcode(code byte) opcode    { return opcode{1, code, false} }
func getExtendedOpcode(code byte) opcode   { return opcode{3, code, false} }

// The opcode bytes.
const (
	vload, vstore, vcmp                 = 0x10, 0x11, 0xc2
	vsqrt, vadd, vmul, vsub, vmin, vdiv = 0x51, 0x58, 0x59, 0x5c, 0x5d, 0x5e
	vand, vandn, vor, vxor              = 0x54, 0x55, 0x56, 0x57
	vround, vblendv                     = 0x09, 0x4b
)

// The immediate operands of vcmp and vround.
const (
	compareEqual, compareLess, compareLessEqual, compareUnordered = 0, 1, 2, 3
	roundDown, roundUp                                            = 9, 10
)

// assembler encodes x86-64 AVX instructions on slots of width values, addressed from RDI. The instructions are scalar
// if width is 1, and otherwise process vectorLanes values of a slot.
type assembler struct {
	machineCode []byte
	width       int
}

// encode appends op with the fields ModRM.reg, VEX.vvvv and ModRM.rm, of which only rm may be a slot.
func (a *assembler) encode(op opcode, reg, source, rm location, immediate ...byte) {
	const prefix66, prefixF2, length256, rdi = 1, 3, 4, 7
	suffix := ^byte(source) & 15 << 3
	switch {
	case a.width > 1:
		suffix |= length256 | prefix66
	case op.hasScalarForm:
		suffix |= prefixF2
	default:
		suffix |= prefix66
	}
	code, notR := a.machineCode, ^byte(reg)&8<<4
	if op.opcodeMap == 1 && rm < 8 {
		code = append(code, 0xc5, notR|suffix, op.code)
	} else {
		code = append(code, 0xc4, notR|0x40|^byte(max(rm, 0))&8<<2|op.opcodeMap, suffix, op.code)
	}
	switch modRM, offset := byte(reg)&7<<3, int(^rm)*8*a.width; {
	case rm >= 0:
		code = append(code, 0xc0|modRM|byte(rm)&7)
	case offset < 128:
		code = append(code, 0x40|modRM|rdi, byte(offset))
	default:
		code = binary.LittleEndian.AppendUint32(append(code, 0x80|modRM|rdi), uint32(offset))
	}
	a.machineCode = append(code, immediate...)
}

func (a *assembler) emitArithmetic(code byte, dst, u, v location, immediate ...byte) {
	a.encode(getArithmeticOpcode(code), dst, u, v, immediate...)
}

func (a *assembler) emitBitwise(code byte, dst, u, v location) {
	a.encode(getBitwiseOpcode(code), dst, u, v)
}

func (a *assembler) emitLoad(dst location, s slot) {
	a.emitArithmetic(vload, dst, unusedOperand, locateSlot(s))
}

func (a *assembler) emitStore(s slot, source location) {
	a.emitArithmetic(vstore, source, unusedOperand, locateSlot(s))
}

// emitBlend sets dst to then where mask is set, and to otherwise elsewhere.
func (a *assembler) emitBlend(dst, mask, then, otherwise location) {
	a.encode(getExtendedOpcode(vblendv), dst, otherwise, then, byte(mask)<<4)
}

// emitReturn appends VZEROUPPER and RET.
func (a *assembler) emitReturn() { a.machineCode = append(a.machineCode, 0xc5, 0xf8, 0x77, 0xc3) }

// encoding emits an operation with the same result as its kernel. The operands are registers, and dst may be one of them.
type encoding struct {
	emit func(a *assembler, dst, u, v, w location)
	// acceptsSlot is true if v may be a slot.
	acceptsSlot bool
}

// getEncoding returns the encoding of op. If its emit is nil, native code calls the operation's kernel.
func getEncoding(op Op) encoding {
	if op == opLimit {
		op = Select
	}
	return encodings[op]
}

var encodings = [opCount]encoding{
	Add: encodeArithmetic(vadd), Sub: encodeArithmetic(vsub), Mul: encodeArithmetic(vmul), Div: encodeArithmetic(vdiv),
	Less: encodeComparison(compareLess), LessEqual: encodeComparison(compareLessEqual), Equal: encodeComparison(compareEqual),
	Floor: encodeRounding(roundDown), Ceil: encodeRounding(roundUp),
	Neg: {emit: func(a *assembler, dst, u, _, _ location) { a.emitBitwise(vxor, dst, u, locateSlot(signMaskSlot)) }},
	Abs: {emit: func(a *assembler, dst, u, _, _ location) {
		a.emitLoad(temporary0, signMaskSlot)
		a.emitBitwise(vandn, dst, temporary0, u)
	}},
	Sqrt: {emit: func(a *assembler, dst, u, _, _ location) {
		if a.width == 1 { // the scalar form copies its upper half from the first source
			a.emitArithmetic(vsqrt, dst, u, u)
		} else {
			a.emitArithmetic(vsqrt, dst, unusedOperand, u)
		}
	}},
	Min: {emit: func(a *assembler, dst, u, v, _ location) {
		a.emitArithmetic(vmin, temporary0, u, v)
		a.emitArithmetic(vmin, temporary1, v, u)
		a.emitBitwise(vor, dst, temporary0, temporary1)
	}},
	Max: {emit: func(a *assembler, dst, u, v, _ location) {
		a.emitBitwise(vxor, temporary0, u, locateSlot(signMaskSlot))
		a.emitBitwise(vxor, temporary1, v, locateSlot(signMaskSlot))
		a.emitArithmetic(vmin, dst, temporary0, temporary1)
		a.emitArithmetic(vmin, temporary0, temporary1, temporary0)
		a.emitBitwise(vor, dst, dst, temporary0)
		a.emitBitwise(vxor, dst, dst, locateSlot(signMaskSlot))
	}},
	Select: {emit: func(a *assembler, dst, u, v, w location) {
		a.emitArithmetic(vcmp, temporary0, u, locateSlot(zeroSlot), compareEqual)
		a.emitBlend(temporary0, temporary0, w, v)
		a.emitArithmetic(vcmp, temporary1, u, u, compareUnordered)
		a.emitBlend(dst, temporary1, u, temporary0)
	}},
	IsTrue: {emit: func(a *assembler, dst, u, _, _ location) {
		a.emitArithmetic(vcmp, temporary0, u, u, compareUnordered)
		a.emitBitwise(vandn, dst, temporary0, u)
	}},
}

func encodeArithmetic(code byte) encoding {
	return encoding{func(a *assembler, dst, u, v, _ location) { a.emitArithmetic(code, dst, u, v) }, true}
}

func encodeComparison(predicate byte) encoding {
	return encoding{func(a *assembler, dst, u, v, _ location) {
		a.emitArithmetic(vcmp, temporary0, u, v, predicate)
		a.emitArithmetic(vcmp, temporary1, u, v, compareUnordered)
		a.emitBitwise(vand, temporary0, temporary0, locateSlot(oneSlot))
		a.emitBlend(dst, temporary1, locateSlot(nanSlot), temporary0)
	}, true}
}

func encodeRounding(mode byte) encoding {
	return encoding{emit: func(a *assembler, dst, u, _, _ location) {
		a.encode(getExtendedOpcode(vround), dst, unusedOperand, u, mode)
	}}
}
