package external

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

type digest [sha256.Size]byte

// fingerprinter hashes everything that determines a program's results, but not its location, so that a study can be
// moved. The hashed text is part of the cache's format.
type fingerprinter struct {
	files map[string]hashedFile
}

type hashedFile struct {
	info    fs.FileInfo
	content digest
	// isStable is false if the file was so recent that a further change might keep its modification time.
	isStable bool
}

// timestampResolution is the coarsest resolution of file modification times (FAT's).
const timestampResolution = 2 * time.Second

func (f *fingerprinter) computeFingerprint(r *runSpec) (digest, error) {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %q %q %q %q\n", r.Command[1:], r.Inputs, r.Covariates, r.Outputs, r.template.text, r.Input, r.Output)
	if r.Markers != nil {
		fmt.Fprintf(hash, "markers %q\n", r.Markers)
	}
	if r.Axis != nil {
		fmt.Fprintf(hash, "along %q %x\n", r.Axis.Name, encodeFloats(r.Axis.Points))
	}
	add := func(path, destination string, info fs.FileInfo) error {
		if info.IsDir() {
			return nil
		}
		content, err := f.hashFile(path, info)
		fmt.Fprintf(hash, "%q %x\n", filepath.ToSlash(destination), content)
		return err
	}
	err := r.walkFiles(r.path, func(path, _ string, info fs.FileInfo) error { return add(path, "", info) })
	for _, file := range r.Files {
		err = errors.Join(err, r.walkFiles(file, add))
	}
	for _, argument := range r.Command[1:] { // a file named by its absolute path, alone or as an option's value
		path := argument[strings.IndexByte(argument, '=')+1:]
		if info, statErr := os.Stat(path); filepath.IsAbs(path) && statErr == nil && info.Mode().IsRegular() {
			err = errors.Join(err, add(path, "", info))
		}
	}
	return digest(hash.Sum(nil)), err
}

// hashFile returns the SHA-256 of a file, reusing the previous value if its size and modification time are unchanged.
func (f *fingerprinter) hashFile(path string, info fs.FileInfo) (digest, error) {
	old := f.files[path]
	if old.isStable && isUnmodified(old.info, info) {
		return old.content, nil
	}
	isStable := time.Since(info.ModTime()).Abs() > timestampResolution
	file, err := os.Open(path)
	if err != nil {
		return digest{}, err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	if f.files == nil {
		f.files = map[string]hashedFile{}
	}
	f.files[path] = hashedFile{info, digest(hash.Sum(nil)), isStable && err == nil}
	return f.files[path].content, errors.Join(err, file.Close())
}
