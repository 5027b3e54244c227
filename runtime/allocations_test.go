package runtime_test

import (
	"fmt"
	"testing"

	"github.com/wellposed/wellposed/runtime"
)

// TestTracingAllocations counts the allocations per iteration of a traced loop, of which the loop variable takes one.
// It is not parallel, since the count is process-wide.
func TestTracingAllocations(t *testing.T) {
	for body, maxAllocations := range map[string]float64{
		"s = sin(s * x[0] + 1) * cos(s) + pi": 1,
		"v[1] += v[0] * s; v[0] = -v[1]":      1,
		"s = s > 1 ? s / 2 : s + x[1]":        2,
		"if s > 1 { s /= 2 } else { s += 1 }": 3,
	} {
		countAllocations := func(iterations int) float64 {
			in := runtime.New(runtime.Options{Workers: 1})
			code := fmt.Sprintf("model g(x[2]) { s = x[0]; v = x; for i in 1..%d { %s }; return x[0] }; evaluate(g, [1, 2])", iterations, body)
			return testing.AllocsPerRun(1, func() { mustEval(t, in, code) })
		}
		if actual := (countAllocations(11_000) - countAllocations(1000)) / 10_000; actual > maxAllocations+0.5 {
			t.Errorf("%s: %.2f allocations per iteration, expected %v", body, actual, maxAllocations)
		}
	}
}
