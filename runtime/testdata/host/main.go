// Command host checks its own compiled function, from a module outside the checkout.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/wellposed/wellposed/runtime"
)

func simulate(x []float64) []float64 { return []float64{x[0] + x[1], x[0] - x[1]} }

func main() {
	in := runtime.New(runtime.Options{})
	if err := in.Set("sim", runtime.Concurrent(simulate)); err != nil {
		log.Fatal(err)
	}
	for _, noise := range []float64{0.5, 5} {
		verdict, err := in.Eval(context.Background(), fmt.Sprintf("check(problem(sim, normal([0, 0], sd=1), noise=%v)).verdict", noise))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("noise %v: %v\n", noise, verdict)
	}
}
