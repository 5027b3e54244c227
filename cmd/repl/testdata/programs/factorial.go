package main

import (
	"fmt"
	"math/big"
)

func computeFactorial(n int64) *big.Int {
	if n == 0 {
		return big.NewInt(1)
	}
	result := big.NewInt(n)
	return result.Mul(result, computeFactorial(n-1))
}

func main() {
	fmt.Println("30! =", computeFactorial(30))
	fmt.Println("digits of 3000!:", len(computeFactorial(3000).String()))
	sum := new(big.Rat)
	for k := int64(1); k <= 10; k++ {
		sum.Add(sum, big.NewRat(1, k))
	}
	fmt.Println(sum, sum.FloatString(6))
}
