package external

import (
	"os/exec"
	"testing"

	"golang.org/x/sys/windows"
)

// The console sends Ctrl-C to every process in its group, but not to one created with CREATE_NEW_PROCESS_GROUP.
func TestProgramIsOutsideTheConsolesProcessGroup(t *testing.T) {
	command := exec.Command("cmd")
	if isolateProcessGroup(command); command.SysProcAttr.CreationFlags&windows.CREATE_NEW_PROCESS_GROUP == 0 {
		t.Errorf("the creation flags are %#x; expected CREATE_NEW_PROCESS_GROUP", command.SysProcAttr.CreationFlags)
	}
}
