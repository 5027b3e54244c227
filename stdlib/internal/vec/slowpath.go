package vec

import (
	"math"
	"math/bits"

	"gonum.org/v1/gonum/mathext"
)

// The slow paths, for arguments outside a generated kernel's range. Most scale or reduce the argument and call the
// kernel's scalar form.

func isSubnormal(x float64) bool { return x > 0 && x < 0x1p-1022 }

func logSlowPath(x float64) float64 {
	if isSubnormal(x) {
		return logScalar(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}

func log10SlowPath(x float64) float64 {
	if isSubnormal(x) {
		return log10Scalar(x*0x1p54) - 54*math.Ln2/math.Ln10
	}
	return math.Log(x)
}

func log1pSlowPath(x float64) float64 { return math.Log(1 + x) }
func expm1SlowPath(x float64) float64 { return expScalar(x) }
func sinhSlowPath(x float64) float64  { return math.Copysign(coshSlowPath(x), x) }

func coshSlowPath(x float64) float64 {
	root := expScalar(math.Abs(x) / 2)
	return root / 2 * root
}

func powSlowPath(x, y float64) float64 {
	magnitude := math.Abs(x)
	switch {
	case x == 0 || !(magnitude <= math.MaxFloat64 && math.Abs(y) <= math.MaxFloat64):
		return math.Pow(x, y)
	case x < 0 && y != math.Trunc(y):
		return math.NaN()
	case x < 0 && y/2 != math.Trunc(y/2):
		return -powScalar(magnitude, y)
	case x < 0:
		return powScalar(magnitude, y)
	case isSubnormal(x):
		return subnormalPowScalar(x, y)
	}
	return saturatePow(x, y)
}

func subnormalPowSlowPath(x, y float64) float64 { return saturatePow(x, y) }

// saturatePow returns x^y for a positive x when the result is far beyond overflow or underflow.
func saturatePow(x, y float64) float64 {
	if (x > 1) == (y > 0) {
		return math.Inf(1)
	}
	return 0
}

func sinSlowPath(x float64) float64 { sin, _ := sinCosLarge(x); return sin }
func cosSlowPath(x float64) float64 { _, cos := sinCosLarge(x); return cos }
func tanSlowPath(x float64) float64 { sin, cos := sinCosLarge(x); return sin / cos }

// sinCosLarge uses Payne-Hanek argument reduction. Package math's reduction loses digits just below a multiple of pi/2.
func sinCosLarge(x float64) (sin, cos float64) {
	if !(math.Abs(x) <= math.MaxFloat64) {
		return math.NaN(), math.NaN()
	}
	twoOverPi := [...]uint64{0, // the binary digits, from 64 before the point
		0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
		0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
		0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
		0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
	}
	fraction, exponent := math.Frexp(math.Abs(x))
	mantissa, skip := uint64(fraction*(1<<53)), uint(exponent-53+62) // the skipped digits only add multiples of 2 pi
	var product [3]uint64
	var carry uint64
	for i := 2; i >= 0; i-- {
		index := skip/64 + uint(i)
		hi, lo := bits.Mul64(mantissa, twoOverPi[index]<<(skip%64)|twoOverPi[index+1]>>(64-skip%64))
		product[i], carry = bits.Add64(lo, carry, 0)
		carry += hi
	}
	// The top two bits are the quadrant. The remainder is taken as signed, so that it is at most pi/4.
	quadrant := (product[0] + 1<<61) >> 62
	hi, lo, quarter := product[0]<<2|product[1]>>62, product[1]<<2|product[2]>>62, math.Pi/2*0x1p-64
	if hi>>63 != 0 {
		hi, lo, quarter = ^hi, ^lo, -quarter
	}
	reduced := math.FMA(float64(hi&^0x7ff), quarter, (float64(hi&0x7ff)+float64(lo)*0x1p-64)*quarter)
	sin, cos = sinScalar(reduced), cosScalar(reduced)
	for range quadrant {
		sin, cos = cos, -sin
	}
	return sin * math.Copysign(1, x), cos
}

// normalQuantileSlowPath refines gonum's quantile in the far tails with one Newton step.
func normalQuantileSlowPath(p float64) float64 {
	switch {
	case !(p >= 0 && p <= 1):
		return math.NaN()
	case p > 0.5:
		return -normalQuantileSlowPath(1 - p)
	case p == 0:
		return math.Inf(-1)
	case p < 1e-300:
		// Here the tail probability loses digits to underflow, so solve its asymptotic series for x^2 instead.
		target := -2*logScalar(p) - logScalar(2*math.Pi)
		square := target
		for range 6 {
			r := 1 / square
			square = target - (logScalar(square) - 2*log1pScalar(r*(-1+r*(3+r*(-15+r*105)))))
		}
		return -math.Sqrt(square)
	}
	x := mathext.NormalQuantile(p)
	return x - (normalCDFScalar(x)-p)*(math.Sqrt2*math.SqrtPi)/expScalar(-x*x/2)
}
