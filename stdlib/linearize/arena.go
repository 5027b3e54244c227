package linearize

import (
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// Arena is a bump allocator for columns and blocks. It is not safe for concurrent use.
type Arena struct {
	data []float64
	used int
}

// NewArena returns an arena with capacity for one block of columns x n.
func NewArena(columns, n int) *Arena { return &Arena{data: vec.Make(columns * (n + 7))} }

// Reset invalidates every allocation and reuses the storage.
func (s *Arena) Reset() { s.used = 0 }

// Column returns n uninitialized elements.
func (s *Arena) Column(n int) []float64 {
	size := (n + 7) &^ 7
	if s.used+size > len(s.data) {
		s.data, s.used = vec.Make(min(2*len(s.data), num.MaxSize/4)+4*size), 0
	}
	s.used += size
	return s.data[s.used-size:][:n:n]
}

// Zeros returns n zeros.
func (s *Arena) Zeros(n int) []float64 {
	column := s.Column(n)
	clear(column)
	return column
}

// ZeroBlock returns columns of n zeros.
func (s *Arena) ZeroBlock(columns, n int) model.Block {
	block := s.Block(columns, n)
	for _, column := range block {
		clear(column)
	}
	return block
}

// Block returns columns of n uninitialized elements.
func (s *Arena) Block(columns, n int) model.Block {
	block := make(model.Block, columns)
	for j := range block {
		block[j] = s.Column(n)
	}
	return block
}
