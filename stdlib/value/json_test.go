package value

import (
	"math"
	"testing"
)

func TestJSONHasNoAddresses(t *testing.T) {
	type result struct {
		Chi2    *float64 `json:"chi2"`
		Count   *int     `json:"count"`
		Missing *float64 `json:"missing"`
	}
	for expected, v := range map[string]any{
		`{"chi2":2.5,"count":3}`:  &result{Chi2: new(2.5), Count: new(3)},
		`"inf"`:                   new(math.Inf(1)),
		`[1,2]`:                   &[]float64{1, 2},
		`{"a":1,"b":2}`:           map[string]*int{"b": new(2), "a": new(1)},
		`{"Scale":0.5}`:           struct{ Scale *float64 }{new(0.5)},
		`"func(float64) float64"`: math.Sqrt,
		`"chan int"`:              make(chan int),
	} {
		if actual := JSON(v); actual != expected {
			t.Errorf("JSON is %s; expected %s", actual, expected)
		}
	}
	if chi2, err := Field(&result{Chi2: new(2.5)}, "chi2"); err != nil || chi2 != 2.5 {
		t.Errorf("the field chi2 is %v, with error %v; expected 2.5", chi2, err)
	}
}
