package vec

// The dense linear algebra kernels work on tiles of TileRows x TileCols, and on bands of BandRows rows whose length is
// a multiple of BandStep.
const (
	TileRows, TileCols = 8, 24
	BandRows, BandStep = 4, 8
)

// MulTile adds scale * A B to the tile whose rows start stride apart in c. A and B are packed:
// A[i, k] is a[k*TileRows+i], and B[k, j] is b[k*TileCols+j], for k below depth.
func MulTile(c []float64, stride int, a, b []float64, depth int, scale float64) {
	active.mulTile(c, stride, a, b, depth, scale)
}

func (s instructionSet) mulTile(c []float64, stride int, a, b []float64, depth int, scale float64) {
	if depth == 0 {
		return
	}
	_, _, _, _ = c[stride], c[(TileRows-1)*stride+TileCols-1], a[depth*TileRows-1], b[depth*TileCols-1]
	switch s {
	case avx512:
		mulTileAVX512(&c[0], stride, &a[0], &b[0], depth, scale)
	case avx2:
		mulTileAVX2(&c[0], stride, &a[0], &b[0], depth, scale)
	case neon:
		mulTileNEON(&c[0], stride, &a[0], &b[0], depth, &scale)
	default:
		for i := 0; i < TileRows; i += 2 {
			for j := 0; j < TileCols; j += 4 {
				var p0, p1, p2, p3, q0, q1, q2, q3 float64
				for k := range depth {
					x, y := (*[2]float64)(a[k*TileRows+i:]), (*[4]float64)(b[k*TileCols+j:])
					p0, p1, p2, p3 = p0+x[0]*y[0], p1+x[0]*y[1], p2+x[0]*y[2], p3+x[0]*y[3]
					q0, q1, q2, q3 = q0+x[1]*y[0], q1+x[1]*y[1], q2+x[1]*y[2], q3+x[1]*y[3]
				}
				for index, sum := range [8]float64{p0, p1, p2, p3, q0, q1, q2, q3} {
					c[(i+index/4)*stride+j+index%4] += scale * sum
				}
			}
		}
	}
}

// SolveTile sets X = L^-1 X, for an X packed as MulTile's B and a lower triangular L packed as its A.
func SolveTile(x, lower []float64) { active.solveTile(x, lower) }

func (s instructionSet) solveTile(x, lower []float64) {
	_, _ = x[TileRows*TileCols-1], lower[TileRows*TileRows-1]
	switch s {
	case avx512:
		solveTileAVX512(&x[0], &lower[0])
	case avx2:
		solveTileAVX2(&x[0], &lower[0])
	default:
		for k := range TileRows {
			solved := x[k*TileCols:][:TileCols]
			s.div(solved, solved, lower[k*TileRows+k:][:1])
			for i := k + 1; i < TileRows; i++ {
				row := x[i*TileCols:][:TileCols]
				s.mulAdd(row, solved, []float64{-lower[k*TileRows+i]}, row)
			}
		}
	}
}

// BandDots subtracts factors[i]*direction from row i of a band, and sets dots[i] to the new row's dot product with v.
func BandDots(rows []float64, stride int, factors *[BandRows]float64, direction []float64, dots *[BandRows]float64, v []float64) {
	active.updateBand(rows, stride, factors, direction, dots, v, true)
}

// BandGather subtracts factors[i]*direction from row i of a band, and adds weights[i] times the new row to sum.
func BandGather(rows []float64, stride int, factors *[BandRows]float64, direction []float64, weights *[BandRows]float64, sum []float64) {
	active.updateBand(rows, stride, factors, direction, weights, sum, false)
}

func (s instructionSet) updateBand(rows []float64, stride int, factors *[BandRows]float64, direction []float64, short *[BandRows]float64, long []float64, dots bool) {
	n := len(direction)
	if _, _, _ = rows[stride], rows[(BandRows-1)*stride+n-1], long[n-1]; n%BandStep != 0 {
		panic("vec: a band's length is not a multiple of BandStep")
	}
	switch {
	case s == avx512 && dots:
		bandDotsAVX512(&rows[0], stride, n, &factors[0], &direction[0], &short[0], &long[0])
	case s == avx512:
		bandGatherAVX512(&rows[0], stride, n, &factors[0], &direction[0], &short[0], &long[0])
	case s == avx2 && dots:
		bandDotsAVX2(&rows[0], stride, n, &factors[0], &direction[0], &short[0], &long[0])
	case s == avx2:
		bandGatherAVX2(&rows[0], stride, n, &factors[0], &direction[0], &short[0], &long[0])
	default:
		for i, factor := range factors {
			row := rows[i*stride:][:n]
			if s.mulAdd(row, direction, []float64{-factor}, row); dots {
				short[i] = s.dot(row, long)
			} else {
				s.mulAdd(long[:n], row, short[i:i+1], long)
			}
		}
	}
}

// Rotate sets a, b = cos*a + sin*b, cos*b - sin*a.
func Rotate(a, b []float64, cos, sin float64) { active.rotate(a, b, cos, sin) }

func (s instructionSet) rotate(a, b []float64, cos, sin float64) {
	b = b[:len(a):len(b)]
	switch s.selectForLength(a) {
	case avx512:
		rotateAVX512(&a[0], &b[0], len(a), cos, sin)
	case avx2:
		rotateAVX2(&a[0], &b[0], len(a), cos, sin)
	default:
		for i, x := range a {
			a[i], b[i] = cos*x+sin*b[i], cos*b[i]-sin*x
		}
	}
}
