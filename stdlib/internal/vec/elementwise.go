package vec

import (
	"math"
	"unsafe"

	"gonum.org/v1/gonum/mathext"
)

// Copy sets dst = a.
func Copy(dst, a []float64) { active.copy(dst, a) }

// Fill sets every element to x.
func Fill(dst []float64, x float64) { active.fill(dst, x) }

// Add sets dst = a + b.
func Add(dst, a, b []float64) { active.add(dst, a, b) }

// Sub sets dst = a - b.
func Sub(dst, a, b []float64) { active.sub(dst, a, b) }

// Mul sets dst = a * b.
func Mul(dst, a, b []float64) { active.mul(dst, a, b) }

// Div sets dst = a / b.
func Div(dst, a, b []float64) { active.div(dst, a, b) }

// Pow sets dst = a^b, with the special cases of math.Pow. It is within 1 ulp, and exact if a^b is representable.
func Pow(dst, a, b []float64) { active.pow(dst, a, b) }

// Min sets dst to the lesser of a and b, or NaN if either is.
func Min(dst, a, b []float64) { active.min(dst, a, b) }

// Max sets dst to the greater of a and b, or NaN if either is.
func Max(dst, a, b []float64) { active.max(dst, a, b) }

// Less sets dst to 1 where a < b, NaN where either is NaN, and 0 elsewhere.
func Less(dst, a, b []float64) { active.less(dst, a, b) }

// LessEqual is Less for a <= b.
func LessEqual(dst, a, b []float64) { active.lessEqual(dst, a, b) }

// Equal is Less for a == b.
func Equal(dst, a, b []float64) { active.equal(dst, a, b) }

// Select sets dst to a where cond is not 0, to b where it is 0, and to NaN where it is NaN.
func Select(dst, cond, a, b []float64) { active.choose(dst, cond, a, b) }

// MulAdd sets dst = a*b + c. It rounds twice, as Mul then Add would, so that a*a - a*a stays 0.
func MulAdd(dst, a, b, c []float64) { active.mulAdd(dst, a, b, c) }

// MulSub sets dst = a*b - c, rounding twice.
func MulSub(dst, a, b, c []float64) { active.mulSub(dst, a, b, c) }

// MulMul sets dst = (a*b) * c.
func MulMul(dst, a, b, c []float64) { active.mulMul(dst, a, b, c) }

// AddMul sets dst = (a+b) * c.
func AddMul(dst, a, b, c []float64) { active.addMul(dst, a, b, c) }

// SubMul sets dst = (a-b) * c.
func SubMul(dst, a, b, c []float64) { active.subMul(dst, a, b, c) }

// Affine sets dst = a*scale + shift.
func Affine(dst, a []float64, scale, shift float64) {
	MulAdd(dst, a, []float64{scale}, []float64{shift})
}

// Axpy adds scale*a to dst.
func Axpy(dst []float64, scale float64, a []float64) { MulAdd(dst, a, []float64{scale}, dst) }

// Neg sets dst = -a.
func Neg(dst, a []float64) { active.neg(dst, a) }

// Sign sets dst to -1, 0 or 1, or NaN where a is.
func Sign(dst, a []float64) { active.sign(dst, a) }

// Abs sets dst to |a|.
func Abs(dst, a []float64) { active.abs(dst, a) }

// Floor sets dst to a rounded down.
func Floor(dst, a []float64) { active.floor(dst, a) }

// Ceil sets dst to a rounded up.
func Ceil(dst, a []float64) { active.ceil(dst, a) }

// Sqrt sets dst to the square root of a.
func Sqrt(dst, a []float64) { active.sqrt(dst, a) }

// Exp sets dst to e^a.
func Exp(dst, a []float64) { active.exp(dst, a) }

// Expm1 sets dst to e^a - 1, accurate near 0.
func Expm1(dst, a []float64) { active.expm1(dst, a) }

// Log sets dst to ln a.
func Log(dst, a []float64) { active.log(dst, a) }

// Log1p sets dst to ln(1 + a), accurate near 0.
func Log1p(dst, a []float64) { active.log1p(dst, a) }

// Log10 sets dst to the decimal logarithm, exact at the powers of ten.
func Log10(dst, a []float64) { active.log10(dst, a) }

// Sin sets dst to the sine.
func Sin(dst, a []float64) { active.sin(dst, a) }

// Cos sets dst to the cosine.
func Cos(dst, a []float64) { active.cos(dst, a) }

// Tan sets dst to the tangent.
func Tan(dst, a []float64) { active.tan(dst, a) }

// Asin sets dst to the inverse sine.
func Asin(dst, a []float64) { active.asin(dst, a) }

// Acos sets dst to the inverse cosine.
func Acos(dst, a []float64) { active.acos(dst, a) }

// Atan sets dst to the inverse tangent.
func Atan(dst, a []float64) { active.atan(dst, a) }

// Sinh sets dst to the hyperbolic sine.
func Sinh(dst, a []float64) { active.sinh(dst, a) }

// Cosh sets dst to the hyperbolic cosine.
func Cosh(dst, a []float64) { active.cosh(dst, a) }

// Tanh sets dst to the hyperbolic tangent.
func Tanh(dst, a []float64) { active.tanh(dst, a) }

// Erf sets dst to the error function.
func Erf(dst, a []float64) { active.erf(dst, a) }

// NormalCDF sets dst to the standard normal distribution function, accurate in the lower tail.
func NormalCDF(dst, a []float64) { active.normalCDF(dst, a) }

// NormalQuantile inverts NormalCDF; it is NaN outside [0, 1].
func NormalQuantile(dst, a []float64) { active.normalQuantile(dst, a) }

// XorUnit sets dst[i] = (k + 1/2) / 2^52, where k = table[i] xor mask is below 2^52.
func XorUnit(dst []float64, table []uint64, mask uint64) {
	active.xorUnit(dst, asFloats(table), []float64{math.Float64frombits(mask)})
}

// Xor sets dst[i] = words[i] xor mask.
func Xor(dst, words []uint64, mask uint64) {
	active.xor(asFloats(dst), asFloats(words), []float64{math.Float64frombits(mask)})
}

// asFloats reinterprets words without copying, for a bitwise kernel.
func asFloats(words []uint64) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(words))), len(words))
}

// The remaining kernels are seldom hot, and call scalar functions.

func mapBinary(dst, a, b []float64, f func(x, y float64) float64) {
	aMask, bMask := indexMask(a), indexMask(b)
	for i := range dst {
		dst[i] = f(a[i&aMask], b[i&bMask])
	}
}

// Atan2 sets dst to the angle of the point (b, a).
func Atan2(dst, a, b []float64) { mapBinary(dst, a, b, math.Atan2) }

// Mod sets dst to the remainder of a/b that has the sign of b.
func Mod(dst, a, b []float64) {
	mapBinary(dst, a, b, func(x, y float64) float64 {
		r := math.Mod(x, y)
		if r != 0 && (r < 0) != (y < 0) {
			r += y
		}
		return r + 0
	})
}

// Lgamma sets dst to the log of the absolute gamma function.
func Lgamma(dst, a []float64) {
	mapBinary(dst, a, a, func(x, _ float64) float64 { y, _ := math.Lgamma(x); return y })
}

// Digamma sets dst to the derivative of Lgamma.
func Digamma(dst, a []float64) {
	mapBinary(dst, a, a, func(x, _ float64) float64 {
		// gonum starts its asymptotic series at 7, where it has only 10 correct digits, so apply the recurrence up to 24.
		recurrenceSum := 0.0
		for pole := x <= 0 && x == math.Floor(x); !pole && math.Abs(x) < 24; x++ {
			recurrenceSum += 1 / x
		}
		return mathext.Digamma(x) - recurrenceSum
	})
}

// Polygamma sets dst to derivative number order of Digamma at a, for integer orders of at least 1.
func Polygamma(dst, a, order []float64) {
	mapBinary(dst, a, order, func(x, n float64) float64 {
		// The result is (-1)^(n+1) n! zeta(n+1, x), with the Hurwitz zeta function.
		s, sign := n+1, 2*math.Mod(n, 2)-1
		var zeta float64
		switch fraction := x - math.Floor(x); {
		case x > 0:
			zeta = mathext.Zeta(s, x)
		case fraction == 0 && sign > 0: // a pole of even order
			return math.Inf(1)
		case fraction > 0: // the terms from x up to fraction - 1 are a difference of two zeta values
			zeta = mathext.Zeta(s, fraction) + sign*(math.Pow(math.Ceil(x)-x, -s)+mathext.Zeta(s, 2-fraction)-mathext.Zeta(s, 1-x))
		default:
			return math.NaN()
		}
		return sign * math.Gamma(s) * zeta
	})
}
