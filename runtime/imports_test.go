package runtime

import (
	"errors"
	"strings"
	"testing"
)

const testImports = `import (
	"encoding/json"; "errors"; "fmt"; "log"; "maps"; "math"; "math/big"; "os"; "slices"; "sync"
	"gonum.org/v1/gonum/diff/fd"; "gonum.org/v1/gonum/dsp/fourier"; "gonum.org/v1/gonum/integrate"
	"gonum.org/v1/gonum/integrate/quad"; "gonum.org/v1/gonum/interp"; "gonum.org/v1/gonum/mat"; "gonum.org/v1/gonum/optimize"
	"gonum.org/v1/gonum/stat"; "gonum.org/v1/gonum/stat/distmv"; "gonum.org/v1/gonum/stat/distuv"
)
`

// runWithImports returns what a script prints, followed by its error.
func runWithImports(t *testing.T, code string) (string, error) {
	t.Helper()
	var out strings.Builder
	in := New(Options{Stdout: &out, Stderr: &out, Files: true, Workers: 2})
	_, err := in.Eval(t.Context(), testImports+code)
	if v, nextErr := in.Eval(t.Context(), "next := 1 + 1\nnext"); nextErr != nil || v != 2.0 {
		t.Errorf("%s\nleft the interpreter unusable: %v", code, nextErr)
	}
	return strings.TrimSpace(strings.TrimSuffix(out.String(), "2\n")), err
}

func TestImportedPackages(t *testing.T) {
	for _, c := range [][2]string{
		{`func depth(n int) int { if n == 0 { return 0 }; return 1 + depth(n-1) }
		  go { fmt.Println(depth(10000)) }`, "10000"},
		{`go { fmt.Println(integrate.Trapezoidal([]float64{0, 1, 3}, []float64{0, 1, 3}), fourier.NewFFT(2).Coefficients(nil, []float64{3, 1})) }`, "4.5 [(4+0i) (2+0i)]"},
		{`go { var p interp.PiecewiseLinear; p.Fit([]float64{0, 2}, []float64{1, 5}); fmt.Println(p.Predict(0.5)) }`, "2"},
		{`go { n, _ := distmv.NewNormal([]float64{0}, mat.NewSymDense(1, []float64{1}), nil); fmt.Printf("%.4f", n.Prob([]float64{0})) }`, "0.3989"},
		{`go { var r distuv.Rander = distuv.UnitNormal; seed(1); a := r.Rand() }
		  seed(1)
		  go { b := distuv.UnitNormal.Rand() }
		  seed(1)
		  go { fmt.Println(b == r.Rand()) }`, "true"},
		{`go { count := 0; quad.Fixed(func(x float64) float64 { count++; return x }, 0, 1, 50, nil, 8)
		  fd.Gradient(nil, func(x []float64) float64 { count++; return x[0] }, []float64{1, 2}, &fd.Settings{Concurrent: true}); fmt.Println(count) }`, "53"},
		{`go { fd.Central.Stencil[0].Coeff = 9; fmt.Println(fd.Central.Stencil[0].Coeff) }`, "-0.5"},
		{`go { s := slices.Compact(slices.Insert([]int{1, 1, 4}, 2, 2, 3)); fmt.Println(slices.Delete(s, 0, 1), maps.Equal(map[int]int{1: 2}, map[int]int{1: 2})) }`, "[2 3 4] true"},
		{"type base struct { ID int `json:\"id\"` }\ntype item struct { base; hidden int; Next any `json:\"next,omitempty\"` }\n" +
			"go { text, _ := json.Marshal([]any{item{base{1}, 2, &item{}}, struct{ A int `json:\"a,string\"` }{3}}); fmt.Println(string(text)) }", `[{"id":1,"next":{"id":0}},{"a":"3"}]`},
		{`go { s := []any{1, nil}; s[1] = s[:1]; fmt.Println(s, errors.Is(nil, nil), math.Pi > 3) }`, "[1 [1]] true true"},
		{`go { func() { defer func() { fmt.Println(recover()) }()
		  optimize.Minimize(optimize.Problem{Func: func([]float64) float64 { panic("recovered") }}, []float64{1}, nil, nil) }() }`, "recovered"},
		{"go { m := map[int]any{}; m[0], m[1] = m, m }\nprint(m)", "a Go value that contains itself"},
		{"type tree struct{ Key int; Children []tree; Parent *tree }\ngo { fmt.Println(tree{1, []tree{{Key: 3}}, nil}) }", "{1 [{3 [] <nil>}] <nil>}"},
		{"func init() { fmt.Print(1) }\nfunc init() { fmt.Print(3) }", "13"},
		{"go { fmt.Print(1); os.Exit(0); fmt.Print(3) }\nprint(4)", "1"},
		{"package main\nconst ( a = b + 1; b = 2 )\nvar list = []int{a}\nvar alias = list\nfunc main() { alias[0]++ }\n// Output: none\nprint(list[0])", "4"},
	} {
		if actual, err := runWithImports(t, c[0]); err != nil || actual != c[1] {
			t.Errorf("%s\nactual %.200q, %v; expected %q", c[0], actual, err, c[1])
		}
	}
}

func TestFatalOperationsEndOnlyTheScript(t *testing.T) {
	const cyclic, tooLarge = "contains itself", "past the limit"
	for _, c := range [][2]string{
		{`go { s := []any{nil}; s[0] = s; fmt.Println(s) }`, cyclic},
		{`go { s := []any{nil}; s[0] = s; println(s) }`, cyclic},
		{`go { s := []any{nil}; s[0] = s; panic(s) }`, cyclic},
		{`go { m := map[int]any{}; m[0] = m; _ = fmt.Errorf("%v", m) }`, cyclic},
		{"type list []any\ngo { s := list{nil}; s[0] = s; log.Print(s) }", cyclic},
		{"type node struct{ Next any }\ngo { n := &node{}; n.Next = n; json.Marshal(n) }", cyclic},
		{"type tree struct{ Children []tree }\ngo { s := make([]tree, 2); s[0].Children, s[1].Children = s, s; _ = fmt.Sprint(s) }", cyclic},
		{"type node struct{ Next *node }\ngo { json.Marshal(node{}) }", "refers to its own type"},
		{`go { mat.NewBandDense(1e6, 1e6, 4e5, 4e5, nil) }`, tooLarge},
		{`go { mat.DenseCopyOf(mat.NewDiagDense(1e6, nil)) }`, tooLarge},
		{`go { var m mat.Dense; v := mat.NewVecDense(1e6, nil); m.Kronecker(v, v) }`, tooLarge},
		{`go { var m mat.Dense; v := mat.NewVecDense(1e6, nil); m.Product(v, v.T()) }`, tooLarge},
		{`go { var m interface{ ReuseAs(int, int) } = &mat.Dense{}; m.ReuseAs(1e6, 1e6) }`, tooLarge},
		{`go { var s mat.SVD; s.Factorize(mat.NewDense(1e6, 1, nil), mat.SVDFull) }`, tooLarge},
		{`go { var s mat.SymDense; stat.CovarianceMatrix(&s, mat.NewDense(2, 1e6, nil), nil) }`, tooLarge},
		{`go { fourier.NewFFT(1e12) }`, tooLarge},
		{`go { quad.Fixed(math.Sin, 0, 1, 1e12, nil, 0) }`, tooLarge},
		{`go { new(big.Int).Lsh(big.NewInt(1), 1<<45) }`, tooLarge},
		{`go { optimize.Minimize(optimize.Problem{Func: func([]float64) float64 { return 0 }}, make([]float64, 1e6), nil, nil) }`, tooLarge},
		{`go { optimize.Minimize(optimize.Problem{Func: func(x []float64) float64 { return x[1] }}, []float64{1}, nil, nil) }`, "index out of range"},
		{`go { optimize.Minimize(optimize.Problem{Func: func(x []float64) float64 { return x[0] }}, []float64{1}, nil, &optimize.NelderMead{InitialVertices: [][]float64{{1}}}) }`, "neldermead"},
		{`go { var m sync.Mutex; m.Unlock() }`, "unlock of unlocked"},
		{"func recurse(n int) int { return recurse(n+1) + 1 }\nrecurse(0)", "limit of 10,000"},
		{"func iterate(func() bool) { for range iterate {} }\ngo { for range iterate {} }", "limit of 10,000"},
		{"func descend(n int) int { if n == 0 { panic(n) }; return descend(n-1) + 1 }\ndescend(2000)", "panic: 0"},
		{"package main\nfunc main() { undeclared() }", "undefined: undeclared"},
	} {
		if _, err := runWithImports(t, c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s\nactual %v; expected an error with %q", c[0], err, c[1])
		}
	}
}

func TestExitEndsOnlyTheScript(t *testing.T) {
	for _, code := range []string{
		`go { log.Fatalf("%d", 1) }`,
		`go { var l interface{ Fatal(...any) } = log.New(os.Stderr, "", 0); l.Fatal("text") }`,
		`go { func() { defer func() { recover() }(); os.Exit(1) }() }`,
		"func g(x float64) float64 { if x > 1 { os.Exit(1) }; return x }\npropagate(g, normal(0, sd=1))",
		`go { optimize.Minimize(optimize.Problem{Func: func([]float64) float64 { os.Exit(1); return 0 }}, []float64{1}, nil, nil) }`,
	} {
		_, err := runWithImports(t, code+"\nassert false")
		if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Code != 1 {
			t.Errorf("%s\nactual %v; expected exit status 1", code, err)
		}
	}
}
