package main

import (
	"flag"
	"fmt"
	"math"
	"os"
)

var (
	intervals = flag.Int("n", 1000, "number of intervals")
	upper     = flag.Float64("b", math.Pi, "upper limit")
	verbose   bool
)

func init() {
	flag.BoolVar(&verbose, "v", true, "print the step")
}

func main() {
	flag.Parse()
	if *intervals%2 != 0 {
		fmt.Fprintln(os.Stderr, "n must be even")
		os.Exit(2)
	}
	h := *upper / float64(*intervals)
	sum := math.Sin(0) + math.Sin(*upper)
	for i := 1; i < *intervals; i++ {
		sum += float64(2+2*(i%2)) * math.Sin(float64(i)*h)
	}
	if verbose {
		fmt.Printf("h = %.5f, %d other arguments\n", h, flag.NArg())
	}
	fmt.Printf("Simpson: %.8f\n", sum*h/3)
}
