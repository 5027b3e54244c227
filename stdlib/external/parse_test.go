package external

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
)

// checkParsing parses each text, and expects its formatted outputs or its error to contain the given string.
func checkParsing(t *testing.T, options Options, cases map[string]string) {
	t.Helper()
	spec := &runSpec{Options: options, signature: model.Signature{Outputs: options.Outputs}}
	if options.Axis != nil {
		spec.signature.Outputs = options.Axis.ListOutputs()
	}
	for text, expected := range cases {
		for _, text := range []string{text, strings.ReplaceAll(text, "\n", "\r\n")} {
			outputs, err := spec.parseOutputs(text)
			if actual := fmt.Sprintf("%.6g %v", outputs, err); !strings.Contains(actual, expected) {
				t.Errorf("%q gave %s; expected %s", text, actual, expected)
			}
		}
	}
}

func TestMarkersReadAListing(t *testing.T) {
	checkParsing(t, Options{Outputs: []string{"peak", "time"}, Markers: []string{"PEAK =", "ZONE 1"}}, map[string]string{
		"v4.2\n PEAK = 1 K\n PEAK = 994.5 K at node 17\nZONE 1 :  1.25D+02 s": "[994.5 125]",
		"ZONE 1 CO2 (kg/m^3, s-1) -.5-101\n0PEAK =\n\n  7.\n":                 "[7 -5e-102]",
		"PEAK =1.5,2\nZONE 1 100-200\nZONE 12 9\nNEXTPEAK = 8":                "[1.5 100]",
		"PEAK = 3":                            `the marker "ZONE 1" of time is not in its output`,
		"PEAK = 3\nZONE 12 5":                 `the marker "ZONE 1" of time is not in`,
		"PEAK = ****** at node 17\nZONE 1 2":  "too wide",
		"PEAK = -NaN at node 17\nZONE 1 2":    "finite number",
		"PEAK = +Infinity node 17\nZONE 1 2":  "finite number",
		"PEAK = 1.#QNAN at node 17\nZONE 1 2": "finite number",
		"PEAK =\nZONE 1 2":                    `no number before the marker "ZONE 1"`,
		"ZONE 1 2\nPEAK = none":               `after the marker "PEAK =" of peak: there is no number`,
		"PEAK = 994,5\nZONE 1 2":              "ambiguous",
		"PEAK = ....900\nZONE 1 2":            "ambiguous",
		"PEAK = 1.0-200.5\nZONE 1 2":          "ambiguous",
	})
}

func TestTableIsReadByColumnName(t *testing.T) {
	checkParsing(t, Options{Outputs: []string{"T", "wall_flux"}}, map[string]string{
		"\"Wall flux\",t,T\n5,0,300\n": "[300 5]",
		"SOLVER 2\n# step wall_flux [W] T (K)\n----\n1 4 250\n2 5D0 300\n\ndone in 2 s": "[300 5]",
		"| zone | T(K) | wall_flux |\n|--|--|--|\n| core | 300 | 5 |\n":                 "[300 5]",
		"T wall_flux\n1 2\nrestart\nT wall_flux\n(K) (W)\n300 5\nmax T wall_flux\n":     "[300 5]",
		"T\tP\twall flux\n300\t\t5\n":                                                   "[300 5]",
		"T wall_flux\n1 2\n300\n":                                                       "expected 2, as in its header",
		"T wall_flux\n1 2\n300.0-5.0":                                                   "expected 2, as in its header",
		"T wall_flux\n1 2\n**** ****":                                                   "too wide",
		"T wall_flux\n1 2\nNaN NaN":                                                     "finite number",
		"n T wall_flux\n1 1 2\n2 - -":                                                   "finite number",
		"T flux\n1 2\n":                                                                 "no table has a column for T and wall_flux",
		"T T wall_flux\n1 2 3\n":                                                        "no table has a column",
	})
}

func newSeriesOptions(markers []string, series ...string) Options {
	return Options{Outputs: series, Markers: markers, Axis: testutil.Must(model.NewAxis("time", []float64{0, 1, 2, 3}, series))}
}

func TestSeriesLayouts(t *testing.T) {
	checkParsing(t, newSeriesOptions(nil, "T"), map[string]string{
		"5 6 7\n8":                     "[5 6 7 8]",
		"0 5\n1.001 6\n2 7\n2.999 8\n": "[5 6 7 8]",
		"0 5\n1 6\n":                   "expected it to cover 0 to 3",
		"5 6 7":                        "expected T at 4 values of time",
		"T\n5\n6\n7\n8\n":              "[5 6 7 8]",
		"T\n5\n6\n7\n":                 "expected 4, or a column for time",
		"TIME T\n0 5\n1 6\nPAGE 2 OF 2\nTIME T\n2 7\n3 8\n": "[5 6 7 8]",
		"time T\n0 1\n3 1\ntime T\n0 5\n1 6\n2 7\n3 8\n":    "[5 6 7 8]",
		"T,time\n5,0\n5.3,0.3\n0,2.5\n7.5,2.5\n9,4\n":       "[5 6 7 8]",
		"time T\n0 5\n2 7\n1 6\n3 8\n":                      "strictly increasing",
		"time T\n0 5\n1 6\n2 7\nDIVERGED\n":                 "expected it to cover 0 to 3",
	})
	checkParsing(t, newSeriesOptions(nil, "T", "P"), map[string]string{
		"5 1\n6 2\n7 3\n8 4":                   "[5 6 7 8 1 2 3 4]",
		"5 6 7 8\n1 2 3 4":                     "[5 6 7 8 1 2 3 4]",
		"0 5 1\n1 6 2\n2 7 3\n3 8 4":           "[5 6 7 8 1 2 3 4]",
		"P time T\n1 0 5\n2 1 6\n3 2 7\n4 3 8": "[5 6 7 8 1 2 3 4]",
		"5 1 6 2 7 3 8 4":                      "a column or a line for each series",
	})
	checkParsing(t, newSeriesOptions([]string{"CLAD"}, "T"), map[string]string{
		"t=0 CLAD 5\nt=1 CLAD 6\nt=2 CLAD 7\nt=3 CLAD 8":       "[5 6 7 8]",
		"CLAD history:\n 5 6\n 7 8\nend after 9 steps":         "[5 6 7 8]",
		"time T\n0 1\n3 1\nCLAD\ntime T\n0 5\n1 6\n2 7\n3 8\n": "[5 6 7 8]",
		"CLAD\n0 5\n1 6\n2 7\n3 8":                             "followed by 8 numbers",
		"t=0 CLAD 5\nt=1 CLAD 6":                               "occurs 2 times",
	})
}
