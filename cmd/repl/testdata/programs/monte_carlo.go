package main

import (
	"fmt"
	"math/rand"
	"time"
)

func main() {
	start := time.Now()
	rng := rand.New(rand.NewSource(42))
	inside := 0
	const samples = 20_000
	for range samples {
		x, y := rng.Float64(), rng.Float64()
		if x*x+y*y <= 1 {
			inside++
		}
	}
	fmt.Printf("pi is about %.4f\n", 4*float64(inside)/samples)
	if time.Since(start) > time.Hour {
		fmt.Println("slow")
	}
}
