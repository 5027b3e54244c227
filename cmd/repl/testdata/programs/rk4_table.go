package main

import (
	"fmt"
	"os"
	"text/tabwriter"
)

type State [2]float64

func (s State) AddScaled(h float64, d State) State { return State{s[0] + h*d[0], s[1] + h*d[1]} }

func computeRates(s State) State {
	return State{1.1*s[0] - 0.4*s[0]*s[1], 0.1*s[0]*s[1] - 0.4*s[1]}
}

func main() {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "t\tprey\tpredators\t")
	s, h := State{10, 10}, 0.01
	for i := 0; i <= 500; i++ {
		if i%100 == 0 {
			fmt.Fprintf(w, "%.1f\t%.4f\t%.4f\t\n", float64(i)*h, s[0], s[1])
		}
		k1 := computeRates(s)
		k2 := computeRates(s.AddScaled(h/2, k1))
		k3 := computeRates(s.AddScaled(h/2, k2))
		k4 := computeRates(s.AddScaled(h, k3))
		for j := range s {
			s[j] += h / 6 * (k1[j] + 2*k2[j] + 2*k3[j] + k4[j])
		}
	}
	w.Flush()
}
