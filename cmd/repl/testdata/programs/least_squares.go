package main

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

func main() {
	xs := []float64{1, 2, 3, 4, 5}
	ys := []float64{2.1, 3.9, 6.2, 7.8, 10.1}
	a := mat.NewDense(len(xs), 2, nil)
	for i, x := range xs {
		a.SetRow(i, []float64{1, x})
	}
	var beta mat.VecDense
	if err := beta.SolveVec(a, mat.NewVecDense(len(ys), ys)); err != nil {
		panic(err)
	}
	fmt.Printf("beta = %.3f\n", mat.Formatted(beta.T()))
	t := distuv.StudentsT{Mu: 0, Sigma: 1, Nu: float64(len(ys) - 1)}
	fmt.Printf("half width %.4f\n", t.Quantile(0.975)*stat.StdDev(ys, nil)/math.Sqrt(5))
	fmt.Printf("mass %.6f\n", quad.Fixed(distuv.UnitNormal.Prob, -1, 1, 20, nil, 0))
}
