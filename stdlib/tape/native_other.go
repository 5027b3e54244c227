//go:build !linux || !amd64 || purego

package tape

import "errors"

func isNativeSupported() bool { return false }

func (*nativeProgram) loadMachineCode([]byte) error { return errors.ErrUnsupported }

func callMachineCode(*byte, *float64) { panic("tape: this build cannot execute machine code") }
