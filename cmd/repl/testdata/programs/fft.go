package main

import (
	"fmt"
	"math"
	"math/cmplx"
)

func computeFFT(x []complex128) []complex128 {
	n := len(x)
	if n == 1 {
		return x
	}
	even, odd := make([]complex128, n/2), make([]complex128, n/2)
	for i := 0; i < n/2; i++ {
		even[i], odd[i] = x[2*i], x[2*i+1]
	}
	even, odd = computeFFT(even), computeFFT(odd)
	y := make([]complex128, n)
	for k := 0; k < n/2; k++ {
		t := cmplx.Rect(1, -2*math.Pi*float64(k)/float64(n)) * odd[k]
		y[k], y[k+n/2] = even[k]+t, even[k]-t
	}
	return y
}

func main() {
	for k, c := range computeFFT([]complex128{1, 1, 1, 1, 0, 0, 0, 0}) {
		fmt.Printf("%d %.4f\n", k, cmplx.Abs(c))
	}
}
