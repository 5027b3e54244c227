package mcmc

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// bufferedRNG serves random numbers that it generates a block at a time.
type bufferedRNG struct {
	generator                     *vec.Generator
	normal, uniforms, logUniforms randomBuffer
}

type randomBuffer struct {
	numbers []float64
	used    int
	fill    func([]float64)
}

func newBufferedRNG(seed stream.Seed) *bufferedRNG {
	g := seed.Generator()
	return &bufferedRNG{generator: g, normal: randomBuffer{fill: g.Normal}, uniforms: randomBuffer{fill: g.Uniform}, logUniforms: randomBuffer{fill: func(dst []float64) {
		g.Uniform(dst)
		vec.Log(dst, dst)
	}}}
}

func (s *randomBuffer) take(n int) []float64 {
	if s.used+n > len(s.numbers) {
		if 4*n > len(s.numbers) {
			s.numbers = vec.Make(max(512, 4*n))
		}
		s.fill(s.numbers)
		s.used = 0
	}
	s.used += n
	return s.numbers[s.used-n : s.used]
}

// normals returns standard normal draws, which last until the next call.
func (d *bufferedRNG) normals(n int) []float64 { return d.normal.take(n) }

func (d *bufferedRNG) uniform() float64 { return d.uniforms.take(1)[0] }

// bernoulli is true with probability min(1, exp(logAcceptance)). It is false for NaN.
func (d *bufferedRNG) bernoulli(logAcceptance float64) bool {
	return logAcceptance >= 0 || d.logUniforms.take(1)[0] < logAcceptance
}

// categorical returns an index with the given probabilities.
func (d *bufferedRNG) categorical(fractions []float64) int {
	if len(fractions) == 1 {
		return 0
	}
	u := d.uniform()
	for k, fraction := range fractions {
		if u -= fraction; u < 0 {
			return k
		}
	}
	return slices.Index(fractions, slices.Max(fractions))
}
