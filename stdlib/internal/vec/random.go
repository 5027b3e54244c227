package vec

import (
	"math/bits"
	"math/rand/v2"
)

const (
	streamCount     = 8  // interleaved xoshiro256++ generators, one per lane
	normalBatchSize = 64 // draws per Box-Muller batch
)

// Generator fills blocks with random numbers. It is not safe for concurrent use, and seeding it is cheap.
// A sequence of draws of one distribution does not depend on the block lengths or on the instruction set.
type Generator struct {
	state                     [4][streamCount]uint64
	uniforms                  [streamCount]float64
	normals                   [normalBatchSize]float64
	uniformsLeft, normalsLeft int
	seeded                    bool
}

// Seed restarts the generator. Different seeds give independent streams.
func (g *Generator) Seed(seed uint64) {
	// The state comes from wyrand, whose steps are independent of each other, started at a scrambled counter.
	index := rand.NewPCG(seed, ^seed).Uint64()
	for i := range g.state {
		for lane := range streamCount {
			index += 0xa0761d6478bd642f
			hi, lo := bits.Mul64(index, index^0xe7037ed1a0b428db)
			g.state[i][lane] = hi ^ lo
		}
	}
	g.uniformsLeft, g.normalsLeft, g.seeded = 0, 0, true
}

// Uniform fills dst with draws from the open interval (0, 1).
func (g *Generator) Uniform(dst []float64) { g.fillDraws(active, dst, false) }

// Normal fills dst with standard normal draws, which reach 8.5 standard deviations.
func (g *Generator) Normal(dst []float64) { g.fillDraws(active, dst, true) }

// fillDraws copies the rest of the buffered batch, then generates whole batches, then buffers a new one.
func (g *Generator) fillDraws(s instructionSet, dst []float64, normal bool) {
	if !g.seeded {
		g.Seed(0)
	}
	batch, remaining := g.uniforms[:], &g.uniformsLeft
	if normal {
		batch, remaining = g.normals[:], &g.normalsLeft
	}
	for len(dst) > 0 {
		switch wholeLength := len(dst) &^ (len(batch) - 1); {
		case *remaining > 0:
			n := copy(dst, batch[len(batch)-*remaining:])
			dst, *remaining = dst[n:], *remaining-n
		case wholeLength > 0:
			g.generateBatches(s, dst[:wholeLength], normal)
			dst = dst[wholeLength:]
		default:
			g.generateBatches(s, batch, normal)
			*remaining = len(batch)
		}
	}
}

func (g *Generator) generateBatches(s instructionSet, dst []float64, normal bool) {
	switch s {
	case avx512:
		if uniformAVX512(&dst[0], len(dst), &g.state); normal {
			boxMullerAVX512(&dst[0], len(dst))
		}
	case avx2:
		if uniformAVX2(&dst[0], len(dst), &g.state); normal {
			boxMullerAVX2(&dst[0], len(dst))
		}
	case neon:
		if uniformNEON(&dst[0], len(dst), &g.state); normal {
			boxMullerNEON(&dst[0], len(dst))
		}
	default:
		w := &g.state
		for i := range dst {
			j := uint(i) % streamCount
			dst[i], w[0][j], w[1][j], w[2][j], w[3][j] = xoshiroScalar(w[0][j], w[1][j], w[2][j], w[3][j])
		}
		for ; normal && len(dst) > 0; dst = dst[normalBatchSize:] {
			for i := range normalBatchSize / 2 {
				dst[i], dst[i+normalBatchSize/2] = boxMullerScalar(dst[i], dst[i+normalBatchSize/2])
			}
		}
	}
}
