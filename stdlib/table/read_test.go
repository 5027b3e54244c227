package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// formatTable formats a table on one line, with labels in quotes.
func formatTable(t *Table) string {
	var parts []string
	for _, c := range t.Columns() {
		if c.IsText() {
			parts = append(parts, fmt.Sprintf("%s%q", c.Name, c.Labels))
		} else {
			parts = append(parts, fmt.Sprint(c.Name, c.Numbers))
		}
	}
	return strings.Join(parts, " ")
}

const expectedGauges = "Q[500 1000] level[51.5 52.25]"

var gaugeFileVariants = []string{
	"Q,level\n500,51.5\n1000,52.25\n",
	"\xef\xbb\xbfQ,level\r\n500,51.5\r\n1000,52.25",
	"Q,level\r500,51.5\r1000,52.25\r",
	"Q,level\r\r\n500,51.5\r\r\n1000,52.25\r\r\n\x1a",
	"Q;level\n500;51,5\n1000;52,25\n",
	"Q;level\n500;51,5\n1.000;52,25\n",
	"Q;level\n500;51,5\n1\u202f000;52,25\n",
	"Q;level\n500;51.5\n1'000;52.25\n",
	"Q,level\n500,51.5\n\"1,000\",52.25\n",
	"Q,level\n500,\"51,5\"\n1000,\"52,25\"\n",
	"sep=;\nQ;level\n500;51.5\n1000;52.25\n",
	"Q\tlevel\n500\t51,5\n1000\t52,25\n",
	"Q|level\n500|51.5\n1000|52.25\n",
	"  Q   level\n 500  51.5\n1000 52.25\n",
	"Q level\n500 51,5\n1000 52,25\n",
	"\"Q\" \"level\"\n5.0D+02 51.5\n1e3 +52.25\n",
	"# from the mill\n# Q level\n500 51.5\n# 700 51.9\n1000 52.25\n",
	"# Q,level\n500,51.5\n1000,52.25\n",
	" Q , level \n 500 ,\u00a051.5\n1000, \"52.25\"\n",
	"Q ,level\n500 ,51.5\n1000 ,52.25\n",
	"Q,level\n-,-\n500,51.5\n1000,52.25\n",
	"Q    level\n---- -----\n500  51.5\n1000 52.25\n",
	"Q,level,\n500,51.5,\n1000,52.25,\n",
	"Q,level\n500,51.5,\n1000,52.25,\n",
	",,\n,Q,level\n,500,51.5\n,,\n,1000,52.25\n",
	"Readings at the mill\nQ,level\n500,51.5\n1000,52.25\n",
	"Readings at the mill, 2024\n\nQ,level\n500,51.5\n1000,52.25\n",
	"Mill, upper gauge, 2024\nQ,level\n500,51.5\n1000,52.25\n",
	"Mill, upper gauge\nMay, 2024\nQ;level\n500;51,5\n1000;52,25\n",
	"Readings;\nQ;level\n\n500;51,5\n1000;52,25\n",
	"Site,Mill\nGauge,7\n\nQ,level\n500,51.5\n1000,52.25\n",
	"Q,level\n[m3/s],(m)\n500,51.5\n1000,52.25\n",
	"% from the mill\n% Q,level\n500,51.5\n% 700,51.9\n1000,52.25\n",
	"! from the mill, 3 May\n! Q level\n500 51.5\n! moved gauge\n1000 52.25\n",
	"%% log\n%  Q    level\n 500   51.5\n1000  52.25\n",
	"Q\u00a0level\n500 51.5\n1000 52.25\n",
	"Q\u00a0\u00a0level\n500\u00a0\u00a051.5\n1000\u00a0 52.25\n",
	"   Q level\n 500 51.5\n100052.25\n",
	`{"Q":{"0":500,"1":1000},"level":{"1":52.25,"0":51.5}}`,
	`{"0":{"Q":500,"level":51.5},"1":{"Q":1000,"level":52.25}}`,
	"Q,level\n500,51.5\nQ,level\n1000,52.25\n",
	`[{"Q": 500, "level": 51.5}, {"level": "52.25", "Q": 1e3}]`,
	"{\"Q\": 500, \"level\": 51.5}\n{\"Q\": 1000, \"level\": 52.25}\n",
	`{"Q": [500, 1000], "level": [51.5, 52.25]}`,
	`{"readings": [{"Q": 500, "level": 51.5}, {"Q": 1000, "level": 52.25}]}`,
	`[["Q", "level"], [500, 51.5], [1000, 52.25]]`,
}

type readCase struct {
	text, expected string
	options        ReadOptions
}

var readCases = []readCase{
	{text: "d\xe9bit;T (\xb0C)\n1,5;2\n", expected: "débit[1.5] T (°C)[2]"},
	{text: "\xff\xfeQ\x00\t\x00\xb5\x00\n\x005\x00\t\x001\x00", expected: "Q[5] µ[1]"},
	{text: "de\u0301bit\n1\n", expected: "débit[1]"},
	{text: "level\n1,5\n2,25\n3\n", expected: "level[1.5 2.25 3]"},
	{text: "level\n1,5\n2,25\n", expected: "level[1.5 2.25]"},
	{text: "a,b\n1,5\n2,25\n", expected: "a[1 2] b[5 25]"},
	{text: "flow rate\n1.5\n", expected: "flow rate[1.5]"},
	{text: "flow rate  level\n1.5        2\n", expected: "flow rate[1.5] level[2]"},
	{text: "site\nGauge 1\nGauge 2\n", expected: `site["Gauge 1" "Gauge 2"]`},
	{text: "site,kind\nmill,old\nweir,new\n", expected: `site["mill" "weir"] kind["old" "new"]`},
	{text: "Site , DOSE ,Flow Rate\nA, 6 ,2\n", expected: `Site["A"] DOSE[6] Flow Rate[2]`},
	{text: "a,b\n", expected: "a[] b[]"},
	{text: "1 2\n3 4\n", expected: "column1[1 3] column2[2 4]"},
	{text: ",a\n0,1.5\n1,2\n", expected: "column1[0 1] a[1.5 2]"},
	{text: "a,b\nNA,NA\n1,\n-,−2\n", expected: "a[NaN 1 NaN] b[NaN NaN -2]"},
	{text: "site,a\nmill,\nweir,2\nNA,3\n", expected: `site["mill" "weir" ""] a[NaN 2 3]`},
	{text: "a,b\n1,inf\n2,-Infinity\n", expected: "a[1 2] b[+Inf -Inf]"},
	{text: "id,y\n007,1\n7,2\n", expected: `id["007" "7"] y[1 2]`},
	{text: "id,y\n9007199254740993,1\n", expected: `id["9007199254740993"] y[1]`},
	{text: "a\n007.5\n010\n", expected: "a[7.5 10]"},
	{text: "a,b\n0x10,1_000\n", expected: `a["0x10"] b["1_000"]`},
	{text: "a,b\n1,oops\n2,3\n4,5\n", expected: `a[1 2 4] b["oops" "3" "5"]`},
	{text: "site,b\nmill,<0.1\nweir,3\n", expected: `site["mill" "weir"] b["<0.1" "3"]`},
	{text: "a;b\n1;1,5\n2;2.5\n", expected: `a[1 2] b["1,5" "2.5"]`},
	{text: "a,b\n1.234,2\n", expected: "a[1.234] b[2]"},
	{text: "a;b\n1,234;0,5\n", expected: "a[1.234] b[0.5]"},
	{text: "pipe,b\n5\" steel,1\n#2,2\n\"two\nlines\",3\n", expected: `pipe["5\" steel" "#2" "two\nlines"] b[1 2 3]`},
	{text: "a,2020\n1,2\n3,4\n", expected: "a[1 3] 2020[2 4]"},
	{text: `[{"a": null}, {"a": 1.234, "b": "x"}]`, expected: `a[NaN 1.234] b["" "x"]`},
	{text: `[{"site": "# 1", "y": null}, {"site": "mill", "y": 2}]`, expected: `site["# 1" "mill"] y[NaN 2]`},
	{text: `[{"de\u0301bit": 1}, {"débit ": 2}]`, expected: `débit[1 2]`},
	{text: `{"a": [], "b": []}`, expected: `a[] b[]`},
	{text: `[1, 2.5]`, expected: `column1[1 2.5]`},

	{text: "# pressure\n10 523.4\n20 611.2\n", expected: "column1[10 20] column2[523.4 611.2]"},
	{text: "Pressure\n\n10 523.4\n20 611.2\n", expected: "column1[10 20] column2[523.4 611.2]"},
	{text: "Pressure\n10 523.4\n20 611.2\n", expected: `error: line 2 holds "10 523.4", which may be one number or several`},
	{text: "1   10 523.4\n2   20 611.2\n", expected: "column1[1 2] column2[10 20] column3[523.4 611.2]"},
	{text: "a   b\n1   10 523.4\n2   20 611.2\n", expected: "a[1 2] b[10523.4 20611.2]"},
	{text: "y\n10 523.4\n611.2\n", expected: "y[10523.4 611.2]"},
	{text: "y\n10\u00a0523.4\n20\u00a0611.2\n", expected: "y[10523.4 20611.2]"},
	{text: "site kind\nmill old\nweir new\n", expected: `error: line 2 holds "mill old", which may be one label or several`},
	{text: "site  kind\nmill  old\nweir  new\n", expected: `site["mill" "weir"] kind["old" "new"]`},
	{text: "site\n\"old mill\"\n\"new weir\"\n", expected: `site["old mill" "new weir"]`},
	{text: "y\n\"\"\n1.2\n\"\"\n", expected: "y[NaN 1.2 NaN]"},
	{text: "a,b\n1,2\n\"\"\n", expected: "a[1] b[2]"},
	{text: ",400,500\n0,1.5,2\n1,2.5,3\n", expected: "column1[0 1] 400[1.5 2.5] 500[2 3]"},
	{text: ",400\na,1.5\nb,2.5\n", expected: `column1["a" "b"] 400[1.5 2.5]`},
	{text: ",400,500\n0.5,1.5,2\n0.7,2.5,3\n", expected: "error: line 1 could be a header"},
	{text: "\"a\" \"b\"\n\"4\" 10 \"x y\"\n\"9\" 20 NA\n", expected: `column1[4 9] a[10 20] b["x y" ""]`},
	{text: "\"x\"\n\"1\" 10\n\"2\" 20\n", expected: "column1[1 2] x[10 20]"},
	{text: "\"a\",\"b\"\n\"1\",10,0.5\n\"2\",20,0.9\n", expected: "column1[1 2] a[10 20] b[0.5 0.9]"},
	{text: "a b\n1 10 0.5\n2 20 0.9\n", expected: "column1[1 2] a[10 20] b[0.5 0.9]"},
	{text: "a\tb\nr\t10\t0.5\ns\t20\t0.9\n", expected: `column1["r" "s"] a[10 20] b[0.5 0.9]`},
	{text: "% yield,T\n1,2\n", expected: "% yield[1] T[2]"},
	{text: "a b\n0.1234-100 1.5-100\n-.1234+101 2.5-200\n", expected: `a[1.234e-101 -1.234e+100] b["1.5-100" "2.5-200"]`},
	{text: " 0.10E+01-0.25E-01\n-0.20E+01-0.125-100\n", expected: "column1[1 -2] column2[-0.025 -1.25e-101]"},
	{text: "x y\n1.50-2.25\n3.50-4.25\n", expected: "x[1.5 3.5] y[-2.25 -4.25]"},
	{text: "bin n\n1.5-2.5 3\n2.5-3.5 4\n", expected: `bin["1.5-2.5" "2.5-3.5"] n[3 4]`},
	{text: `{"y":{"a":NaN,"b":-Infinity},"s":{"a":"NaN in text"}}`, expected: `column1["a" "b"] y[NaN -Inf] s["NaN in text" ""]`},
	{text: `{"y":{"a":1,"a":2}}`, expected: `error: "y" has the key "a" twice`},
	{text: "\xef\xbb\xbfs\na\xe9\na\xe8\n", expected: "error: line 2 has a byte"},
	{text: "s\né\n\xe9\n", expected: "error: line 3 has a byte"},
	{text: "\xff\xfes\x00\n\x00\x00\xd8a\x00", expected: "error: line 2 has a byte"},
	{"t,y\n1970-01-02,1\n2000-01-01 12:00,2\n,3\n", "t[1 10957.5 NaN] y[1 2 3]", ReadOptions{Numbers: []string{"t"}, TimeUnit: 24 * time.Hour}},
	{"t\n1970-01-01T02:00:00.5+01:30\n1970-01-01T00:01:00Z\n", "t[1800.5 60]", ReadOptions{Numbers: []string{"t"}}},
	{"t,y\n01/02/1970,1\n13/01/1970,2\n", "t[31 12] y[1 2]", ReadOptions{Numbers: []string{"t"}, TimeUnit: 24 * time.Hour}},
	{"t,y\n12:30 AM,1\n1:15 pm,2\n36:00:00,3\n", "t[0.5 13.25 36] y[1 2 3]", ReadOptions{Numbers: []string{"t"}, TimeUnit: time.Hour}},
	{"t,y\n3 Feb 1970,1\n", "t[33] y[1]", ReadOptions{Numbers: []string{"t"}, TimeUnit: 24 * time.Hour}},
	{"t\n01/02/2024\n", "error: the day or the month may come first", ReadOptions{Numbers: []string{"t"}}},
	{"t\n2024-02-30\n", "error: not a valid date", ReadOptions{Numbers: []string{"t"}}},
	{"t\n2024-02-03\n10:30\n", "error: all or none must have a date", ReadOptions{Numbers: []string{"t"}}},

	{text: "a;b\n1,234;5\n", expected: `error: line 2 holds "1,234", which is 1234 with decimal="." and 1.234 with`},
	{text: "a;day\n1,234;12.03\n", expected: `error: line 2 holds "1,234"`},
	{text: "a,pair\n4.730,\"1,2\"\n", expected: `error: line 2 holds "4.730"`},
	{text: "a\tb\n1,234\t5\n", expected: `error: line 2 holds "1,234"`},
	{text: "a;b\n7;5\n1.234;5\n", expected: `error: line 3 holds "1.234"`},
	{text: "a,b\n1,2\n3,4,5\n6,7\n", expected: "error: line 3 has 3 cells, but the header on line 1 has 2"},
	{text: "a,b\n1,2,5\n3,4,5\n", expected: "error: line 2 has 3 cells"},
	{text: "a,b\n1,2,5,5\n3,4,5,5\n", expected: "error: line 2 has 4 cells"},
	{text: "a,b,c\n1,2\n3,4\n", expected: "error: line 2 has 2 cells"},
	{text: "a,b,c\n1,2,3\n4,5,5,\n6,7,8\n", expected: "error: line 3 has 4 cells"},
	{text: "a,b\n1\n3,4\n5,6\n", expected: "error: line 2 has 1 cell"},
	{text: "a,b\n1,\"x\n2,y\n", expected: "error: line 2 has a quote that is not closed"},
	{text: "a,b\n1,\"x\ny\"\n\n2,z\n3,\"w\"\n4\n", expected: "error: line 7 has 1 cell"},
	{text: "a,a\n1,2\n", expected: `error: line 1: two columns are named "a"`},
	{text: "a,b\nm,kg\n1,2\n", expected: "error: lines 1 and 2 both look like a header"},
	{text: "mill,1\nweir,2\n", expected: "error: specify header=true or header=false"},
	{text: "site,y\nmill,1\nTotal,1\n", expected: `error: line 3 holds "Total"`},
	{text: "a\n1e999\n", expected: "error: too large"},
	{text: " \n\n", expected: "error: empty"},
	{text: "a\x00,\x00", expected: "error: not text"},
	{text: "{\"a\": [1, 2],\n\"b\": [1]}", expected: `error: line 2: "b" has 1 values`},
	{text: "// saved today\n[{\"a\": 1}]", expected: "error: JSON follows line 1"},
	{text: "```json\n[{\"a\": 1}]\n```\n", expected: "error: JSON follows line 1"},
	{text: `[{"a": [1]}]`, expected: "error: a cell holds an array"},
	{text: `[{"a": 1}, {"a"`, expected: "error: unexpected EOF"},

	{"a;b\n1,234;5\n", "a[1.234] b[5]", ReadOptions{Decimal: ","}},
	{"a;b\n1,234;5\n", "a[1234] b[5]", ReadOptions{Decimal: "."}},
	{`[{"a": null}, {"a": 1}]`, "a[NaN 1]", ReadOptions{Missing: []string{"n.d."}}},
	{"a:b\n1:5\n", "a[1] b[5]", ReadOptions{Separator: ":"}},
	{"a,b\nm,kg\n1,2\n", "a[1] b[2]", ReadOptions{Skip: []int{2}}},
	{"site,y\nmill,1\nTotal,1\n", `site["mill" "Total"] y[1 1]`, ReadOptions{Skip: []int{}}},
	{"mill,1\nweir,2\n", `column1["mill" "weir"] column2[1 2]`, ReadOptions{Header: NoHeader}},
	{"400,500\n1,2\n", "400[1] 500[2]", ReadOptions{Header: HasHeader}},
	{"s,a\nNA,1\nEU,n.d.\nEU,-999.0\n", `s["NA" "EU" "EU"] a[1 NaN NaN]`, ReadOptions{Missing: []string{"n.d."}, Sentinels: []float64{-999}}},
	{"a,b\n1.10,01\n", `a["1.10"] b[1]`, ReadOptions{Labels: []string{"A"}, Numbers: []string{"b"}}},
	{"a\n1\nx\n", `error: must be numbers, but line 3 holds "x"`, ReadOptions{Numbers: []string{"a"}}},
}

func TestParse(t *testing.T) {
	cases := slices.Clone(readCases)
	for _, text := range gaugeFileVariants {
		cases = append(cases, readCase{text: text, expected: expectedGauges})
	}
	for _, c := range cases {
		actual, err := Parse(t.Context(), []byte(c.text), c.options)
		if cause, fails := strings.CutPrefix(c.expected, "error: "); fails {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: actual %s, %v; expected an error with %q", c.text, formatTable(actual), err, cause)
			}
		} else if err != nil || formatTable(actual) != c.expected {
			t.Errorf("%q: actual %s, %v; expected %s", c.text, formatTable(actual), err, c.expected)
		}
	}
}

func TestLastRowDeterminesColumnType(t *testing.T) {
	text := "a;b;site\n" + strings.Repeat("1,234;1;x\n", 5000) + "0,5;oops;\xe9\n"
	var warnings []string
	actual, err := Parse(t.Context(), []byte(text), ReadOptions{Warn: func(m string) { warnings = append(warnings, m) }})
	if err != nil {
		t.Fatal(err)
	}
	if a, site := actual.columns[0].Numbers[0], actual.columns[2].Labels[5000]; a != 1.234 || site != "é" {
		t.Errorf("actual %v and %q", a, site)
	}
	if _, err := actual.Numbers("b"); err == nil || !strings.Contains(err.Error(), `line 5002 holds "oops"`) || len(warnings) != 1 {
		t.Errorf("actual %v and the warnings %q", err, warnings)
	}
}

func TestCodesConvertToNumbers(t *testing.T) {
	actual, err := Column{Labels: []string{"007", "", "12"}}.AsNumbers()
	if fmt.Sprint(actual) != "[7 NaN 12]" {
		t.Errorf("actual %v, %v", actual, err)
	}
}

func TestParseHonorsCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Parse(ctx, []byte(strings.Repeat("1,2\n", 20000)), ReadOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("actual %v", err)
	}
}

func BenchmarkParse(b *testing.B) {
	const n = 200_000
	text := []byte("site,Q,level,speed\n")
	for i := range n {
		text = fmt.Appendf(text, "s%d,%d,%v,%.3f\n", i%50, i, float64(i)/7, float64(i)/11)
	}
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		actual, err := Parse(b.Context(), text, ReadOptions{})
		if err != nil || actual.Len() != n || actual.columns[2].Numbers[n-1] != float64(n-1)/7 {
			b.Fatal("incorrect table", err)
		}
	}
}

func TestTrailingZerosDistinguishLabels(t *testing.T) {
	parsed, err := Parse(t.Context(), []byte("id,y\n1.1,2.50\n1.10,3\n2,3.0\n2.0,4\n"), ReadOptions{})
	if err == nil {
		parsed, err = parsed.Rows([]int{3, 2}).Append(parsed.Rows([]int{1, 0}))
	}
	if err != nil {
		t.Fatal(err)
	}
	var labels []string
	for i := range parsed.Len() {
		labels = append(labels, parsed.columns[0].Label(i), parsed.columns[1].Label(i))
	}
	if actual := fmt.Sprint(labels, parsed.columns[0].Numbers); actual != "[2 4 2 3 1.10 3 1.1 2.5] [2 2 1.1 1.1]" {
		t.Errorf("actual %s", actual)
	}
}
