//go:build !purego

#include "textflag.h"

// func callMachineCode(entry *byte, values *float64)
// The emitted code uses no stack, and returns directly to this function's caller.
TEXT ·callMachineCode(SB), NOSPLIT, $0-16
	MOVQ entry+0(FP), AX
	MOVQ values+8(FP), DI
	JMP  AX
