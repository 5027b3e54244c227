package stream

import (
	"math/rand/v2"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// Seed identifies a random stream and, through Split, a tree of independent streams.
type Seed uint64

// Split returns the seed of substream i: a block, a batch, a chain or a stage.
func (s Seed) Split(i int) Seed {
	return Seed(mix64(mix64(uint64(s)+goldenGamma) + goldenGamma*uint64(i+1)))
}

// goldenGamma is the increment of SplitMix64: 2^64 divided by the golden ratio.
const goldenGamma = 0x9e3779b97f4a7c15

// mix64 is the finalizer of SplitMix64 (Steele, Lea and Flood).
func mix64(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Generator returns the stream as a generator of whole blocks.
func (s Seed) Generator() *vec.Generator {
	var g vec.Generator
	g.Seed(uint64(s))
	return &g
}

// Rand returns a source of single draws, independent of Generator's. gonum's distributions take it as Src.
func (s Seed) Rand() *rand.Rand {
	return rand.New(rand.NewPCG(uint64(s.Split(-2)), uint64(s.Split(-3))))
}
