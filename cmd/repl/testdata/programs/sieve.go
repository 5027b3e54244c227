// Sieve of Eratosthenes.
package main

import "fmt"

const limit = 100

func main() {
	composite := make([]bool, limit+1)
	var primes []int
	for i := 2; i <= limit; i++ {
		if composite[i] {
			continue
		}
		primes = append(primes, i)
		for j := i * i; j <= limit; j += i {
			composite[j] = true
		}
	}
	fmt.Println(len(primes), "primes:", primes)
}
