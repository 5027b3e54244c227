//go:build !purego

package tape

import (
	"runtime"
	"syscall"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// isNativeSupported reports whether this build and processor can execute the code of an assembler.
func isNativeSupported() bool { return vec.InstructionSet() != "go" }

// loadMachineCode copies machineCode to executable, read-only memory, which is unmapped when p becomes unreachable.
func (p *nativeProgram) loadMachineCode(machineCode []byte) error {
	memory, err := syscall.Mmap(-1, 0, len(machineCode), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return err
	}
	runtime.AddCleanup(p, func(memory []byte) { _ = syscall.Munmap(memory) }, memory)
	copy(memory, machineCode)
	p.machineCode = memory
	return syscall.Mprotect(memory, syscall.PROT_READ|syscall.PROT_EXEC)
}

// callMachineCode executes the code at entry with values in RDI.
//
//go:noescape
func callMachineCode(entry *byte, values *float64)
