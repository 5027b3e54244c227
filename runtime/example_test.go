package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/posed"
)

// A host checks its own compiled function, and reads the result as a Go struct.
func Example() {
	in := runtime.New(runtime.Options{})
	if err := in.Set("sim", func(x []float64) []float64 { return []float64{x[0] + x[1], x[0] - x[1]} }); err != nil {
		log.Fatal(err)
	}
	v, err := in.Eval(context.Background(), `fisher(problem(sim, normal([0, 0], sd=1), noise=0.5))`)
	if err != nil {
		log.Fatal(err)
	}
	result := v.(*posed.FisherResult)
	fmt.Printf("%s, until the noise is %.2f times as large\n", result.Verdict, result.Margin)
	// Output: well-posed, until the noise is 2.83 times as large
}

func ExampleInterpreter_Set() {
	in := runtime.New(runtime.Options{})
	err := errors.Join(in.Set("A", mat.NewDense(2, 2, []float64{2, 0, 0, 4})), in.Set("b", []int{2, 2}))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := in.Eval(context.Background(), "x = solve(A, b)"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(in.Get("x"))
	// Output: [1 0.5] true
}

func ExampleConcurrent() {
	in := runtime.New(runtime.Options{})
	if err := in.Set("growth", runtime.Concurrent(math.Exp)); err != nil {
		log.Fatal(err)
	}
	mean, err := in.Eval(context.Background(), "propagate(growth, normal(0, sd=0.5), n=2^14).mean[0]")
	fmt.Printf("%.2f %v\n", mean, err)
	// Output: 1.13 <nil>
}

func ExampleInterpreter_Eval_deadline() {
	in := runtime.New(runtime.Options{})
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	_, err := in.Eval(ctx, "go { for {} }")
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	fmt.Println(in.Eval(context.Background(), "1 + 1"))
	// Output:
	// true
	// 2 <nil>
}

func ExampleInterpreter_EvalGo() {
	in := runtime.New(runtime.Options{})
	fmt.Println(in.EvalGo(context.Background(), `
		func square(x float64) float64 { return x * x }
		total := 0.0
		for i := range 4 { total += square(float64(i)) }
		total`))
	// Output: 14 <nil>
}

func ExampleError() {
	in := runtime.New(runtime.Options{})
	_, err := in.Run(context.Background(), "study.inv", "gain = 2\nfunc f(n int) float64 { return gain * n }")
	if located, ok := errors.AsType[*runtime.Error](err); ok {
		fmt.Println(located.Span.Position())
		fmt.Println(located.Render())
	}
	// Output:
	// 2 32
	// study.inv:2:32: invalid operation: gain * n (mismatched types float64 and int)
	//     func f(n int) float64 { return gain * n }
	//                                    ^
}

func ExampleOptions() {
	in := runtime.New(runtime.Options{
		Stdout:   os.Stdout,
		Progress: func(p runtime.Progress) { log.Printf("%s: %d of %d", p.Task, p.Done, p.Total) },
	})
	_, err := in.Eval(context.Background(), "print(\"no permissions\")\nimport \"os\"")
	fmt.Println(err)
	// Output:
	// no permissions
	// input:2:8: import "os": not allowed: the host has not granted Options.Files
}
