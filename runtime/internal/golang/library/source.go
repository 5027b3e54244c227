package library

import (
	"embed"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
)

// sourcePaths lists the packages that are provided as source, and rewritten together with the script's code. Generic code
// cannot be linked, and the compiled package sync ends the process when a lock is misused.
func sourcePaths() []string { return []string{"cmp", "iter", "maps", "slices", "sync"} }

// IsSourcePackage reports whether the package at path is provided as source.
func IsSourcePackage(path string) bool { return slices.Contains(sourcePaths(), path) }

//go:embed sources
var sources embed.FS

// Importer is the types.Importer of one type-checking pass.
type Importer struct {
	// Files holds the syntax trees of the source packages that have been imported.
	Files []*ast.File

	library   *Library
	positions *token.FileSet
	info      *types.Info
	checked   map[string]*types.Package
}

// NewImporter returns an importer that type-checks source packages into info.
func (l *Library) NewImporter(positions *token.FileSet, info *types.Info) *Importer {
	return &Importer{library: l, positions: positions, info: info, checked: map[string]*types.Package{}}
}

// Import implements types.Importer.
func (i *Importer) Import(path string) (*types.Package, error) {
	if !IsSourcePackage(path) {
		return i.library.Import(path)
	} else if pkg := i.checked[path]; pkg != nil {
		return pkg, nil
	}
	sort, err := i.library.Import("sort") // the only compiled package that the sources use
	for _, name := range []string{"Float64s", "Search", "Slice", "SliceStable"} {
		err = errors.Join(err, i.library.Declare(sort, name))
	}
	text, readErr := sources.ReadFile("sources/" + path + ".go.txt")
	file, parseErr := parser.ParseFile(i.positions, path, text, parser.SkipObjectResolution)
	if err = errors.Join(err, readErr, parseErr); err != nil {
		return nil, err
	}
	i.Files = append(i.Files, file)
	i.checked[path], err = (&types.Config{Importer: i}).Check(path, i.positions, []*ast.File{file}, i.info)
	return i.checked[path], err
}
