package stream

import (
	_ "embed"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// joeKuo holds the direction numbers of Joe and Kuo (2008); see LICENSE-joe-kuo.txt.
//
//go:embed new-joe-kuo-6.21201
var joeKuo string

const (
	// MaxSobolDim is the largest dimension of a Sobol' sequence.
	MaxSobolDim = 21201
	// SobolBlockSize is the number of Sobol' points per kernel call. Blocks that start on a multiple of it are fastest.
	SobolBlockSize = 1 << blockBits

	blockBits = 8
	// bits of each coordinate
	bitCount = 52
)

// Sobol holds the direction numbers for a prefix of the Sobol' sequence. It is immutable; Scramble makes points from it.
type Sobol struct {
	dim, indexBits int
	directions     []uint64 // indexBits for each dimension
}

// NewSobol prepares the first n points in the given dimension.
func NewSobol(dim, n int) (*Sobol, error) {
	if dim > MaxSobolDim {
		return nil, fmt.Errorf("%d dimensions is past the limit of %d for Sobol' points", dim, MaxSobolDim)
	}
	indexBits := min(max(bits.Len(uint(max(n, 1)-1)), blockBits), bitCount)
	s := &Sobol{dim, indexBits, make([]uint64, dim*indexBits)}
	rest := joeKuo
	for j := range dim {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		v := s.directions[j*indexBits : (j+1)*indexBits]
		if j == 0 { // line 0 is the header; the first dimension is the van der Corput sequence
			for k := range v {
				v[k] = 1 << (bitCount - 1 - k)
			}
		} else if err := fillDirections(v, line); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// fillDirections reads a line "d s a m_1 ... m_s" and extends it by the recurrence of its primitive polynomial.
func fillDirections(v []uint64, line string) error {
	fields := strings.Fields(line)
	numbers := make([]uint64, len(fields))
	for i, field := range fields {
		var err error
		if numbers[i], err = strconv.ParseUint(field, 10, 64); err != nil {
			return err
		}
	}
	degree, polynomial, initial := int(numbers[1]), numbers[2], numbers[3:]
	for k := range v {
		if k < degree {
			v[k] = initial[k] << (bitCount - 1 - k)
			continue
		}
		v[k] = v[k-degree] ^ v[k-degree]>>degree
		for i := 1; i < degree; i++ {
			v[k] ^= polynomial >> (degree - 1 - i) & 1 * v[k-i]
		}
	}
	return nil
}

// Points is one scrambled copy of a Sobol' sequence. Several goroutines may call Fill at once.
type Points struct {
	*Sobol
	scrambled   []uint64
	shifts      []uint64
	firstBlocks []uint64 // the first SobolBlockSize points of each dimension, unshifted
}

// Scramble applies Matousek's linear matrix scrambling and a digital shift, so that each point is uniform and copies
// with different seeds are independent. It reuses the storage of old, which may be nil.
func (s *Sobol) Scramble(seed Seed, old *Points) *Points {
	p := old
	if p == nil || p.dim != s.dim || p.indexBits != s.indexBits {
		p = &Points{s, make([]uint64, len(s.directions)), make([]uint64, s.dim), make([]uint64, s.dim*SobolBlockSize)}
	}
	p.Sobol = s
	var columns [bitCount]uint64
	for j := range s.dim {
		dimSeed := seed.Split(j)
		p.shifts[j] = uint64(dimSeed) >> (64 - bitCount)
		for k := range s.indexBits { // only the top indexBits bits of a direction number are set
			lead := uint64(1) << (bitCount - 1 - k)
			columns[bitCount-1-k] = lead | uint64(dimSeed.Split(k))&(lead-1)
		}
		v := p.scrambled[j*s.indexBits : (j+1)*s.indexBits]
		for k := range v {
			v[k] = 0
			for rest := s.directions[j*s.indexBits+k]; rest != 0; rest &= rest - 1 {
				v[k] ^= columns[bits.TrailingZeros64(rest)]
			}
		}
		block := p.firstBlocks[j*SobolBlockSize : (j+1)*SobolBlockSize]
		for k, direction := range v[:blockBits] {
			vec.Xor(block[1<<k:2<<k], block, direction)
		}
	}
	return p
}

// Fill writes points start, start+1, ... into columns, one per dimension. Values lie strictly inside (0, 1).
func (p *Points) Fill(columns [][]float64, start int) {
	for j, column := range columns {
		for index := start; len(column) > 0; {
			mask := p.shifts[j]
			for rest := uint(index &^ (SobolBlockSize - 1)); rest != 0; rest &= rest - 1 {
				mask ^= p.scrambled[j*p.indexBits+bits.TrailingZeros(rest)]
			}
			table := p.firstBlocks[j*SobolBlockSize+index%SobolBlockSize : (j+1)*SobolBlockSize]
			n := min(len(column), len(table))
			vec.XorUnit(column[:n], table, mask)
			column, index = column[n:], index+n
		}
	}
}
