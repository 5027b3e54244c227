package external

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/fnv"
)

// Format 1 of the cache is a bbolt database. The bucket "wellposed" marks it as a cache. Each version of a program has
// a bucket named by its fingerprint, which maps the SHA-256 of a point to its outputs and then the point itself.
//
// The B+tree is read here with every offset checked, because bbolt maps the file and trusts it: a truncated one is a
// SIGBUS, and an altered one can recurse without end. The key verifies a record's point, but nothing its outputs.
const (
	format1MarkerBucket = "wellposed"

	boltMagic = 0xED0CDAED
	// A page is its id (uint64), kind (uint16), element count (uint16) and overflow (uint32), and then its elements.
	boltPageHeaderSize = 16
	boltBranchPage     = 1 // an element is a key's offset and size (uint32), and a child page's id (uint64)
	boltLeafPage       = 2 // an element is flags, a key's offset and size, and the size of the value after it (uint32)
	boltElementSize    = 16
	// A bucket is its root page's id and a sequence number (uint64). If that id is 0, the page follows inline.
	boltBucketHeaderSize = 16

	// The offsets of the fields of the two meta pages, which start the file.
	boltPageSizeOffset, boltRootOffset, boltTransactionOffset, boltChecksumOffset = 24, 32, 64, 72
	boltMinPageSize, boltMaxPageSize                                              = 1 << 10, 1 << 16
)

// boltReader walks the trees of a bbolt file, skipping whatever is malformed.
type boltReader struct {
	data      []byte
	pageSize  uint64
	isVisited map[uint64]bool
	isDamaged bool
}

// decodeFormat1 returns the records of a format 1 file whose points match their keys.
func decodeFormat1(data []byte) (cacheContent, error) {
	content := cacheContent{format: 1, records: recordIndex{}}
	r := &boltReader{data: data, isVisited: map[uint64]bool{}}
	meta := r.findCurrentMeta()
	if meta == nil && !hasBoltMagic(data) {
		return content, errNotACache
	}
	hasMarker, hasForeignBucket := false, false
	visitBucket := func(name, bucket []byte) {
		switch {
		case string(name) == format1MarkerBucket:
			hasMarker = true
		case len(name) != len(digest{}):
			hasForeignBucket = true
		default:
			r.readRuns(digest(name), bucket, content.records)
		}
	}
	if meta != nil {
		r.walkTree(binary.LittleEndian.Uint64(meta[boltRootOffset:]), visitBucket)
	}
	if hasForeignBucket && !hasMarker && len(content.records) == 0 {
		return content, errNotACache
	}
	content.isDamaged = r.isDamaged || hasForeignBucket
	return content, nil
}

// sliceFrom returns data from offset on, or nil if offset is past its end.
func sliceFrom(data []byte, offset uint64) []byte { return data[min(offset, uint64(len(data))):] }

func hasBoltMagic(page []byte) bool {
	return len(page) >= boltPageHeaderSize+4 && binary.LittleEndian.Uint32(page[boltPageHeaderSize:]) == boltMagic
}

// findCurrentMeta returns the valid meta page of the latest transaction, or nil, and sets the page size.
func (r *boltReader) findCurrentMeta() (current []byte) {
	validCount := 0
	for offset := uint64(0); offset <= boltMaxPageSize; offset = max(2*offset, boltMinPageSize) {
		page, hash := sliceFrom(r.data, offset), fnv.New64a()
		if !hasBoltMagic(page) || len(page) < boltChecksumOffset+8 {
			continue
		}
		if _, _ = hash.Write(page[boltPageHeaderSize:boltChecksumOffset]); hash.Sum64() != binary.LittleEndian.Uint64(page[boltChecksumOffset:]) {
			continue
		}
		validCount++
		if current == nil || binary.LittleEndian.Uint64(page[boltTransactionOffset:]) > binary.LittleEndian.Uint64(current[boltTransactionOffset:]) {
			current, r.pageSize = page, uint64(binary.LittleEndian.Uint32(page[boltPageSizeOffset:]))
		}
	}
	r.isDamaged = validCount < 2
	return current
}

// walkTree visits the keys and values below the page with the given id.
func (r *boltReader) walkTree(id uint64, visit func(key, value []byte)) {
	page := sliceFrom(r.data, id*r.pageSize)
	if len(page) < boltPageHeaderSize || binary.LittleEndian.Uint64(page) != id || r.isVisited[id] {
		r.isDamaged = true
		return
	}
	r.isVisited[id] = true
	r.walkPage(page, visit)
}

func (r *boltReader) walkPage(page []byte, visit func(key, value []byte)) {
	kind, count := binary.LittleEndian.Uint16(page[8:]), uint64(binary.LittleEndian.Uint16(page[10:]))
	for i := range count {
		element := sliceFrom(page, boltPageHeaderSize+i*boltElementSize)
		if len(element) < boltElementSize || kind != boltBranchPage && kind != boltLeafPage {
			r.isDamaged = true
			return
		}
		if kind == boltBranchPage {
			r.walkTree(binary.LittleEndian.Uint64(element[8:]), visit)
			continue
		}
		keyStart := uint64(binary.LittleEndian.Uint32(element[4:]))
		keyEnd := keyStart + uint64(binary.LittleEndian.Uint32(element[8:]))
		if valueEnd := keyEnd + uint64(binary.LittleEndian.Uint32(element[12:])); valueEnd <= uint64(len(element)) {
			visit(element[keyStart:keyEnd], element[keyEnd:valueEnd])
		} else {
			r.isDamaged = true
		}
	}
}

// readRuns adds the records of one program's bucket to index.
func (r *boltReader) readRuns(fingerprint digest, bucket []byte, index recordIndex) {
	// The size of a point is not stored, so it is found from the first record whose suffix has its key as digest.
	pointSize := 0
	visit := func(key, value []byte) {
		isPointSize := func(size int) bool {
			return size < len(value) && len(key) == len(digest{}) && sha256.Sum256(value[len(value)-size:]) == digest(key)
		}
		for size := floatSize; pointSize == 0 && size < min(len(value), maxFormat1PointSize); size += floatSize {
			if isPointSize(size) {
				pointSize = size
			}
		}
		if len(value)%floatSize == 0 && isPointSize(pointSize) {
			index.add(record{fingerprint, string(value[len(value)-pointSize:]), string(value[:len(value)-pointSize])})
		} else {
			r.isDamaged = true
		}
	}
	switch {
	case len(bucket) >= boltBucketHeaderSize && binary.LittleEndian.Uint64(bucket) != 0:
		r.walkTree(binary.LittleEndian.Uint64(bucket), visit)
	case len(bucket) >= boltBucketHeaderSize+boltPageHeaderSize:
		r.walkPage(bucket[boltBucketHeaderSize:], visit)
	default:
		r.isDamaged = true
	}
}

// maxFormat1PointSize bounds the quadratic search for a point's size in a damaged record, at 32,768 arguments.
const maxFormat1PointSize = floatSize << 15
