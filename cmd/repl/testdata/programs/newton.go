package main

import (
	"errors"
	"fmt"
	"log"
	"math"
)

var ErrNoConvergence = errors.New("no convergence")

func findRoot(f, df func(float64) float64, x float64) (root float64, steps int, err error) {
	for steps = 0; steps < 50; steps++ {
		dx := f(x) / df(x)
		x -= dx
		if math.Abs(dx) < 1e-12 {
			return x, steps, nil
		}
	}
	return 0, steps, fmt.Errorf("after %d steps: %w", steps, ErrNoConvergence)
}

func main() {
	root, steps, err := findRoot(func(x float64) float64 { return math.Cos(x) - x }, func(x float64) float64 { return -math.Sin(x) - 1 }, 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("root %.10f in %d steps\n", root, steps)
	_, _, err = findRoot(func(x float64) float64 { return x*x + 1 }, func(x float64) float64 { return 2 * x }, 0.5)
	fmt.Println(err, errors.Is(err, ErrNoConvergence))
}
