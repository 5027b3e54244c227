package library

import (
	"cmp"
	"slices"

	"github.com/wellposed/wellposed/stdlib/value"
)

// requirements holds the permissions that a package may need. They apply to each of its funcs, including a newly listed
// one, unless checkFuncPermissions says otherwise.
type requirements value.Permissions

func (l *Library) checkPermissions(required requirements) error {
	return cmp.Or(
		value.CheckPermission(l.permissions.Programs || !required.Programs, "Programs"),
		value.CheckPermission(l.permissions.Network || !required.Network, "Network"),
		value.CheckPermission(l.permissions.Files || !required.Files, "Files"),
	)
}

// checkImportPermissions rejects a package of which no func is permitted.
func (l *Library) checkImportPermissions(path string) error {
	switch {
	case path == CorePrefix+"table", path == CorePrefix+"external" && (l.permissions.Network || l.permissions.Programs):
		return nil
	}
	return l.checkPermissions(packageEntries()[path].required)
}

func (l *Library) checkFuncPermissions(path, name string) error {
	switch {
	case path == CorePrefix+"table" && slices.Contains([]string{"New", "Parse"}, name):
		return nil
	case path == CorePrefix+"external" && name == "New":
		return l.checkPermissions(requirements{Programs: true, Files: true})
	case path == CorePrefix+"external" && name == "Serve":
		return l.checkPermissions(requirements{Network: true})
	case path == CorePrefix+"external" && name == "NewCache":
		return l.checkPermissions(requirements{Files: true})
	}
	return l.checkPermissions(packageEntries()[path].required)
}
