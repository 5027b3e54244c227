package external

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/wellposed/wellposed/stdlib/report"
)

const (
	// lockTimeout allows for another study that is just releasing the lock.
	lockTimeout       = time.Second
	lockRetryInterval = 50 * time.Millisecond
)

// Cache is a file of finished runs. It is locked from its first use until the context of that use ends, so that one
// study has it from start to finish. A nil Cache stores nothing.
//
// The lock is not needed for correctness, since on some cluster file systems it is local to a node: the file is only
// appended to or replaced whole, and a record that two writers have mixed fails its checksum.
type Cache struct {
	path           string
	mutex          sync.Mutex
	file           *os.File
	referenceCount int
	// heldUntil has the Done channels of the contexts that each hold one reference.
	heldUntil map[<-chan struct{}]bool
	// records is the content of the file when it had the identity, size and modification time in loaded.
	records recordIndex
	loaded  fs.FileInfo
}

// NewCache returns a handle on a file, which is created on first use. Programs that share a file must share the handle.
func NewCache(path string) *Cache { return &Cache{path: path, heldUntil: map[<-chan struct{}]bool{}} }

// acquire keeps the file open and locked until release is called and, if it can end, ctx has ended. It passes a
// description of any damage that it repairs to warn.
func (c *Cache) acquire(ctx context.Context, warn func(string)) (release func(), err error) {
	if c == nil {
		return func() {}, nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.referenceCount == 0 {
		if err := c.open(warn); err != nil {
			return nil, fmt.Errorf("cache %s: %w", c.path, err)
		}
	}
	c.referenceCount++
	if done := ctx.Done(); done != nil && !c.heldUntil[done] {
		c.heldUntil[done] = true
		c.referenceCount++
		context.AfterFunc(ctx, func() { c.release(done) })
	}
	return func() { c.release(nil) }, nil
}

func (c *Cache) release(done <-chan struct{}) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.heldUntil, done)
	if c.referenceCount--; c.referenceCount == 0 {
		c.loaded, _ = c.file.Stat() // nil makes the next open read the file again
		_ = c.file.Close()          // every record was synced as it was written
	}
}

func (c *Cache) open(warn func(string)) (err error) {
	if c.file, err = openLocked(c.path); err != nil {
		return err
	}
	if err = c.load(warn); err != nil {
		_ = c.file.Close() // a failed rewrite may have closed it
	}
	return err
}

// openLocked opens or creates a file for appending, with an exclusive lock.
func openLocked(path string) (*os.File, error) {
	for deadline := time.Now().Add(lockTimeout); ; time.Sleep(lockRetryInterval) {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return nil, err
		}
		isLocked, err := tryLock(file)
		if isLocked && isFileAt(file, path) { // the previous holder may have replaced it
			return file, nil
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		if time.Now().After(deadline) {
			return nil, errors.New("another study is using it; wait for that one to end, or give this one a cache of its own")
		}
	}
}

func isFileAt(file *os.File, path string) bool {
	opened, openedErr := file.Stat()
	named, namedErr := os.Stat(path)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

func isUnmodified(previous, current fs.FileInfo) bool {
	return previous != nil && os.SameFile(previous, current) && previous.Size() == current.Size() && previous.ModTime().Equal(current.ModTime())
}

// load reads and verifies the whole file. It rewrites one that is damaged or in an earlier format.
func (c *Cache) load(warn func(string)) error {
	info, err := c.file.Stat()
	if err != nil || isUnmodified(c.loaded, info) {
		return err
	}
	if c.loaded = nil; !info.Mode().IsRegular() {
		return errNotACache
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(c.file, data); err != nil {
		return err
	}
	content, err := decodeCache(data)
	if err != nil {
		return err
	}
	if c.records = content.records; len(data) == 0 {
		return c.appendData(encodeHeader())
	}
	if content.isDamaged {
		message := fmt.Sprintf("cache %s is damaged; %s recovered, and any others will be recomputed", c.path, report.FormatCount(c.records.countAll(), "run"))
		if content.format != cacheFormat { // a damaged tree can hide intact records
			if err := os.WriteFile(c.path+".damaged", data, info.Mode().Perm()); err != nil {
				return err
			}
			message += "; the original is kept as " + c.path + ".damaged"
		}
		warn(message)
	}
	if content.isDamaged || content.format != cacheFormat {
		return c.rewrite(info.Mode().Perm())
	}
	return nil
}

// rewrite atomically replaces the file by c.records in the current format. If the process is killed, the file is
// either the old one or the new one, and the next rewrite reuses the temporary file.
func (c *Cache) rewrite(mode fs.FileMode) error {
	path, err := filepath.EvalSymlinks(c.path)
	if err != nil {
		return err
	}
	temporaryPath := path + ".rewriting"
	temporary, err := os.OpenFile(temporaryPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_ = temporary.Chmod(mode) // undoes the umask, where the file system has modes
	if err = errors.Join(c.records.writeTo(temporary), temporary.Sync(), temporary.Close()); err == nil {
		err = replaceLockedFile(c.file, temporaryPath, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temporaryPath))
	}
	c.file, err = openLocked(path)
	return err
}

func (c *Cache) appendData(data []byte) error {
	if _, err := c.file.Write(data); err != nil {
		return err
	}
	return c.file.Sync()
}

// countRuns returns the number of records of a program.
func (c *Cache) countRuns(fingerprint digest) int {
	if c == nil {
		return 0
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return len(c.records[fingerprint])
}

// findOutputs returns the outputs of a program at an encoded point, or nil.
func (c *Cache) findOutputs(fingerprint digest, point string, outputCount int) []float64 {
	if c == nil {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if outputs := c.records[fingerprint][point]; len(outputs) == floatSize*outputCount {
		return decodeFloats(outputs)
	}
	return nil
}

// storeOutputs durably appends the record of a run.
func (c *Cache) storeOutputs(fingerprint digest, point string, outputs []float64) error {
	if c == nil {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	r := record{fingerprint, point, encodeFloats(outputs)}
	c.records.add(r)
	if err := c.appendData(r.encode()); err != nil {
		return fmt.Errorf("cache %s: %w", c.path, err)
	}
	return nil
}
