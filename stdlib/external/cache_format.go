package external

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"maps"
	"math"
	"slices"
)

// Format 2 of the cache is a header and then a log of records. Every number is little-endian.
//
//	header: fileMagic, format (uint32), checksum
//	record: recordMagic, point count (uint32), output count (uint32), fingerprint (32 bytes), point, outputs, checksum
//
// A point is the inputs and then the covariates; it and the outputs are float64. A checksum is the CRC-64/XZ of the
// rest of its header or record. After damage, reading resumes at the next recordMagic that starts a valid record.
const (
	cacheFormat = 2
	fileMagic   = "wellposed run cache\n"
	recordMagic = "\xffRUN"

	floatSize        = 8
	checksumSize     = 8
	headerSize       = len(fileMagic) + 4 + checksumSize
	recordPrefixSize = len(recordMagic) + 4 + 4 + len(digest{})
)

var errNotACache = errors.New("the file is not a run cache, and was left as it is")

// record is one run. Its point and outputs are encoded by encodeFloats.
type record struct {
	fingerprint    digest
	point, outputs string
}

// recordIndex maps a fingerprint and an encoded point to the encoded outputs.
type recordIndex map[digest]map[string]string

func (index recordIndex) add(r record) {
	if index[r.fingerprint] == nil {
		index[r.fingerprint] = map[string]string{}
	}
	index[r.fingerprint][r.point] = r.outputs
}

func (index recordIndex) countAll() (count int) {
	for _, runs := range index {
		count += len(runs)
	}
	return count
}

// writeTo writes a whole file in the current format, with the records in sorted order.
func (index recordIndex) writeTo(file io.Writer) error {
	w := bufio.NewWriter(file) // Flush returns the first error
	_, _ = w.Write(encodeHeader())
	for _, fingerprint := range slices.SortedFunc(maps.Keys(index), func(a, b digest) int { return bytes.Compare(a[:], b[:]) }) {
		for _, point := range slices.Sorted(maps.Keys(index[fingerprint])) {
			_, _ = w.Write(record{fingerprint, point, index[fingerprint][point]}.encode())
		}
	}
	return w.Flush()
}

func computeChecksum(data []byte) uint64 { return crc64.Checksum(data, crc64.MakeTable(crc64.ECMA)) }

func appendChecksum(data []byte) []byte {
	return binary.LittleEndian.AppendUint64(data, computeChecksum(data))
}

// hasValidChecksum reports whether data starts with size bytes that end with their checksum.
func hasValidChecksum(data []byte, size uint64) bool {
	return size <= uint64(len(data)) && computeChecksum(data[:size-checksumSize]) == binary.LittleEndian.Uint64(data[size-checksumSize:])
}

func encodeHeader() []byte {
	return appendChecksum(binary.LittleEndian.AppendUint32([]byte(fileMagic), cacheFormat))
}

func (r record) encode() []byte {
	data := binary.LittleEndian.AppendUint32([]byte(recordMagic), uint32(len(r.point)/floatSize))
	data = binary.LittleEndian.AppendUint32(data, uint32(len(r.outputs)/floatSize))
	return appendChecksum(slices.Concat(data, r.fingerprint[:], []byte(r.point), []byte(r.outputs)))
}

// decodeRecord returns the record at the start of data and its size in bytes, which is 0 if it is not valid.
func decodeRecord(data []byte) (r record, size int) {
	if len(data) < recordPrefixSize || !bytes.HasPrefix(data, []byte(recordMagic)) {
		return r, 0
	}
	counts := data[len(recordMagic):]
	pointEnd := uint64(recordPrefixSize) + floatSize*uint64(binary.LittleEndian.Uint32(counts))
	outputsEnd := pointEnd + floatSize*uint64(binary.LittleEndian.Uint32(counts[4:]))
	if !hasValidChecksum(data, outputsEnd+checksumSize) {
		return r, 0
	}
	return record{digest(counts[8:]), string(data[recordPrefixSize:pointEnd]), string(data[pointEnd:outputsEnd])}, int(outputsEnd + checksumSize)
}

// cacheContent is the valid records of a file.
type cacheContent struct {
	format    int
	records   recordIndex
	isDamaged bool
}

// decodeCache reads a file of any format so far. It returns an error only for a file that must not be overwritten.
func decodeCache(data []byte) (cacheContent, error) {
	content, header := cacheContent{format: cacheFormat, records: recordIndex{}}, encodeHeader()
	log := data[min(len(data), headerSize):]
	switch _, firstSize := decodeRecord(log); {
	case bytes.HasPrefix(data, header):
	case bytes.HasPrefix(data, []byte(fileMagic)) && hasValidChecksum(data, uint64(headerSize)):
		format := binary.LittleEndian.Uint32(data[len(fileMagic):])
		return content, fmt.Errorf("it has format %d, from a later release; this one reads formats 1 to %d", format, cacheFormat)
	case bytes.HasPrefix(header, data), bytes.HasPrefix(data, []byte(fileMagic)), firstSize > 0: // the header is empty, truncated or altered
		content.isDamaged = len(data) > 0
	default:
		return decodeFormat1(data)
	}
	for len(log) > 0 {
		if r, size := decodeRecord(log); size > 0 {
			content.records.add(r)
			log = log[size:]
			continue
		}
		content.isDamaged = true
		next := bytes.Index(log[1:], []byte(recordMagic))
		if next < 0 {
			break
		}
		log = log[1+next:]
	}
	return content, nil
}

// encodeFloats returns numbers as little-endian float64.
func encodeFloats(numbers []float64) string {
	data := make([]byte, 0, floatSize*len(numbers))
	for _, x := range numbers {
		data = binary.LittleEndian.AppendUint64(data, math.Float64bits(x))
	}
	return string(data)
}

func decodeFloats(encoded string) (numbers []float64) {
	for chunk := range slices.Chunk([]byte(encoded), floatSize) {
		numbers = append(numbers, math.Float64frombits(binary.LittleEndian.Uint64(chunk)))
	}
	return numbers
}
