package lang_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/lang"
)

func parse(text string) ([]lang.Statement, error) {
	return lang.Parse(&lang.Source{Name: "t.inv", Text: text})
}

// formatTree formats an expression as an S-expression.
func formatTree(e *lang.Expr) string {
	if e == nil {
		return "_"
	}
	var words []string
	for i, arg := range e.Args {
		if words = append(words, formatTree(arg)); e.Kind == lang.Chain && i > 0 {
			words[i] = e.Labels[i-1].Text() + " " + words[i]
		} else if e.Kind == lang.Call && e.Labels != nil && e.Labels[i].Source != nil {
			words[i] = e.Labels[i].Text() + "=" + words[i]
		}
	}
	head := map[lang.Kind]string{lang.Conditional: "?", lang.Chain: "chain", lang.Index: "at", lang.Slice: ":", lang.BracketLiteral: "list", lang.Field: "." + e.Text}[e.Kind]
	switch {
	case e.Kind == lang.Literal:
		return fmt.Sprint(e.Value)
	case e.Kind == lang.Name:
		return e.Text
	case head == "":
		head = e.Text
	}
	return "(" + strings.Join(append([]string{head}, words...), " ") + ")"
}

func TestExpressions(t *testing.T) {
	for text, expected := range map[string]string{
		"-x^2":                   "(- (^ x 2))",
		"2**-1^3":                "(^ 2 (- (^ 1 3)))",
		"1..n+1":                 "(.. 1 (+ n 1))",
		"c?.5:1":                 "(? c 0.5 1)",
		"010 + 1_000 + 5.e-1":    "(+ (+ 10 1000) 0.5)",
		"not a + 1 < b and c":    "(and (not (< (+ a 1) b)) c)",
		"(not a) == b":           "(== (not a) b)",
		"a < b <= c":             "(chain a < b <= c)",
		"not 0 < x + 1 < 2 && y": "(and (not (chain 0 < (+ x 1) < 2)) y)",
		"not t[\"a)\"] > 1":      "(not (> (at t a)) 1))",
		"(a == b) == (c < d)":    "(== (== a b) (< c d))",
		`"it\'s" + 'a \"b\"'`:    `(+ it's a "b")`,
		"m[i, 1:]":               "(at m i (: 1 _))",
		"m[:, c ? 1 : 2][0]":     "(at (at m (: _ _) (? c 1 2)) 0)",
		"f(a, in=b == c, not=1)": "(f a in=(== b c) not=1)",
		"t.for.not + map(nil)":   "(+ (.not (.for t)) (map nil))",
		"[1, # one (\n 'a\\n',]": "(list 1 a\n)",
		"σ2 *\r\n\r\n μ":         "(* σ2 μ)",
	} {
		statements, err := parse(text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if actual := formatTree(statements[0].(*lang.ExprStatement).Value); actual != expected {
			t.Errorf("%q parses as %s; expected %s", text, actual, expected)
		}
	}
}

func TestGoStatementExtraction(t *testing.T) {
	for text, expected := range map[string]string{
		"x := 1; y = 2":                                  "x := 1",
		"a, b := f(1,\n2) # note\ny = 2":                 "a, b := f(1,\n2)       ",
		"for i := 0; i < 3; i++ { s += i }; y = 2":       "for i := 0; i < 3; i++ { s += i }",
		"if v := []int{1}; v[0] > 0 {\n} else {\n}\ny=2": "if v := []int{1}; v[0] > 0 {\n} else {\n}",
		"go { a() // }\n b(\"#\") }; y = 2":              " a() // }\n b(\"#\") ",
		"func f() {\n#it's\n}\ny = 2":                    "func f() {\n     \n}",
	} {
		statements, err := parse(text)
		if err != nil || len(statements) != 2 {
			t.Errorf("%q gives %d statements and %v", text, len(statements), err)
		} else if actual := statements[0].(*lang.Go).Code.Text(); actual != expected {
			t.Errorf("%q has the Go code %q; expected %q", text, actual, expected)
		}
	}
}

func TestIncomplete(t *testing.T) {
	for text, expected := range map[string]bool{
		"x = [1,": true, "x = 1 +": true, "x =": true, "f(a=": true, "model g(x) {": true, "model g(x) =": true, "model g(x;": true,
		"if a { } else": true, "for i in 1..3": true, "func f() {": true, "x := `a": true, "x := 1 +": true, "a, b = 1,": true,
		"x = 1": false, "x = )": false, "x = \"a": false, "": false, "# (": false, "if a { }": false, "x := 1": false,
	} {
		if _, err := parse(text); errors.Is(err, lang.ErrIncomplete) != expected {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestRenderAlignsTheCaret(t *testing.T) {
	_, err := parse("a = 1\r\n\tλ = 2x\r\n")
	var located *lang.Error
	if !errors.As(err, &located) {
		t.Fatal(err)
	}
	if actual, expected := located.Render(), "t.inv:2:7: implicit multiplication is not supported: write 2*x\n    \tλ = 2x\n    \t     ^"; actual != expected {
		t.Errorf("actual:\n%s\nexpected:\n%s", actual, expected)
	}
}

func TestLimits(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("(", n) + "1" + strings.Repeat(")", n) }
	if _, err := parse(strings.Repeat("(1 < ", 60) + "x" + strings.Repeat(" < 2)", 60)); err != nil { // not 2^60 nodes
		t.Error(err)
	}
	if _, err := parse(nested(lang.MaxNesting) + strings.Repeat(" + 1", 20_000) + "\n" + strings.Repeat("if a { } else ", 500) + "{ }"); err != nil {
		t.Error(err)
	}
	for _, text := range []string{
		nested(lang.MaxNesting + 1), strings.Repeat("if a {", 201), "x := " + nested(201), strings.Repeat("-", 20_000) + "1",
		"1" + strings.Repeat("+1", 100_001), "1" + strings.Repeat("<=1", 100_001), strings.Repeat(" ", lang.MaxScript+1),
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%.20q...: %v", text, err)
		}
	}
}

// FuzzParse checks that any text gives statements, or an error with a position that can be rendered.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"model g(x[3], b; d) { s = 0; for i in 0..2 { s += x[i] }\n if b > 0 { return s } else { return -s } }",
		"t.x[1:2, :] = f(a, b=c ? 'x' : `y`)\nassert not a < b < c, \"m\"", "include \"a\"; a, b = [1e3, .5]",
		"for i := range 3 { x++ } # c\ngo { /* } */ }\nimport (\n\"math\"\n)",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		statements, err := parse(text)
		var located *lang.Error
		if err != nil && (!errors.As(err, &located) || !strings.Contains(located.Render(), "^")) {
			t.Errorf("%q: %v", text, err)
		}
		for _, statement := range statements {
			if code, ok := statement.(*lang.Go); ok && len(code.Code.Text()) > len(text) {
				t.Errorf("%q: the Go is longer than the script", text)
			}
		}
	})
}
