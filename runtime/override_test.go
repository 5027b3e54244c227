package runtime_test

import (
	"testing"

	"github.com/wellposed/wellposed/runtime"
)

func TestUnusedOverrides(t *testing.T) {
	t.Parallel()
	for script, used := range map[string]bool{
		"k = 1": true, "if false { y = k }": true, "model g(x) = k * x": true, "model g(x[k]) = x": true, "y := k": true, "k := 1.0": true,
		"func f() float64 { return k }": true, "model g(x) { k = 2 * k; return k }": true, "model g(x) { if x > 0 { k = 1 }; return k }": true,
		"model g(x) { for k in 1..x { }; return k }": true,

		"y = 1 # k": false, `y = "k"`: false, "t = table(k=[1]); t.k": false, "model g(k) = k": false, "model g(x) { k = 2; return k * x }": false,
		"model g(x) { for k in 1..3 { x += k }; return x }": false, "func f(k float64) float64 { return k }": false,
	} {
		in := runtime.New(runtime.Options{})
		if err := in.Override(t.Context(), "k", "3"); err != nil {
			t.Fatal(err)
		}
		mustEval(t, in, script)
		in.Get("k")
		if unused := in.UnusedOverrides(); (len(unused) == 0) != used {
			t.Errorf("after %q, the unused overrides are %q", script, unused)
		}
	}
}
