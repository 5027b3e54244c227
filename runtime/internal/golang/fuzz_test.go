package golang_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/value"
)

const fuzzSetup = `import ("errors"; "fmt"; "math"; "slices"; "sort"; "strconv"; "strings")
gain = 2; data = [1, 2, 3]
model line(a; d) = a * d`

func loadFuzzSeeds(tb testing.TB) []string {
	tb.Helper()
	corners, err := os.ReadFile("testdata/corners.go")
	if err != nil {
		tb.Fatal(err)
	}
	seeds := []string{
		"func f(x float64) float64 { if x < 0 { return -gain }; return math.Pow(x, 2) + line(x, 1) + sum(data) }",
		"func f(x []float64) (y []float64) { for i, v := range x { y = append(y, v*data[i]) }; return }",
		"type p struct{ x, y float64; next *p }; a := p{x: 1}; b := &a; b.next = b; b.next.y++; a",
		"const (a = iota; b); var m = map[string][]int{\"k\": {a, b}}; for k, v := range m { v[0] = len(k) }; m",
		"g := func(k int) func() int { return func() int { k++; return k } }; h := g(1); h() + h()",
		"func f(x float64) (y float64, err error) { defer func() { if recover() != nil { err = errors.New(\"e\") } }(); return data[int(x)], nil }",
		"func big[T ~int | ~float64](a ...T) T { return slices.Max(a) }; switch v := any(big(1, 2)).(type) { case int, bool: gain = 1; default: _ = v }",
		generateProgram(0) + "run0()",
	}
	// Each corner case includes the declarations since the previous one.
	_, rest, _ := strings.Cut(string(corners), "\n)\n")
	for _, match := range regexp.MustCompile(`(?s).*?\nfunc (case\w+)\(\).*?\n}\n`).FindAllStringSubmatch(rest, -1) {
		seeds = append(seeds, match[0]+match[1]+"()")
	}
	return seeds
}

// assertNoInternalError requires code to give a result or an error with a position. Go that type-checks must run or be
// rejected with a reason, and the interpreter must remain usable.
func assertNoInternalError(t *testing.T, code string) {
	in := runtime.New(runtime.Options{Workers: 1})
	if _, err := in.Eval(t.Context(), fuzzSetup); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond) // the code may loop forever
	defer cancel()
	_, err := in.EvalGo(ctx, code)
	if _, declared := in.Get("f"); err == nil && declared {
		_, err = in.Eval(ctx, "jacobian(f, [1])")
	}
	if err != nil && ctx.Err() == nil && (!errors.As(err, new(*runtime.Error)) || errors.Is(err, value.ErrInternal) ||
		strings.Contains(err.Error(), "cannot run this valid Go") || strings.Contains(err.Error(), "reflect") && !strings.Contains(code, "reflect")) {
		t.Fatalf("%s\n%s", code, renderError(err))
	}
	if v, err := in.EvalGo(t.Context(), "func() float64 { return 6.0 * 7 }()"); v != 42.0 && !strings.Contains(code, "float64") {
		t.Fatalf("after %s\nthe interpreter gives %v, %v", code, v, err)
	}
}

func FuzzGo(f *testing.F) {
	for _, seed := range loadFuzzSeeds(f) {
		f.Add(seed)
	}
	f.Fuzz(assertNoInternalError)
}

// TestMutatedGo replaces tokens within the seeds, which gives valid Go far more often than byte mutation does.
func TestMutatedGo(t *testing.T) {
	t.Parallel()
	random, seeds := rand.New(rand.NewPCG(uint64(*firstSeed), 2)), loadFuzzSeeds(t)
	tokenPattern := regexp.MustCompile(`[\pL\d_]+|[-+*/%&|^<>=!:]+|\s+|.`)
	iterations := 3 * *programCount
	if testing.Short() {
		iterations /= 10
	}
	for range iterations {
		tokens := tokenPattern.FindAllString(seeds[random.IntN(len(seeds))], -1)
		for range 1 + random.IntN(2) {
			tokens[random.IntN(len(tokens))] = tokens[random.IntN(len(tokens))]
		}
		assertNoInternalError(t, strings.Join(tokens, ""))
	}
}
