// Package testutil holds the assertions that the tests of several packages share.
package testutil

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// Must returns value, and panics if err is not nil.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func isClose(actual, expected, tolerance float64) bool {
	return actual == expected || math.Abs(actual-expected) <= tolerance
}

// AssertClose fails the test unless actual is within the absolute tolerance of expected. NaN always fails.
func AssertClose(tb testing.TB, label string, actual, expected, tolerance float64) {
	tb.Helper()
	if !isClose(actual, expected, tolerance) {
		tb.Errorf("%s is %v; expected %v within %g", label, actual, expected, tolerance)
	}
}

// AssertAllClose is AssertClose for each element of two slices, which must have the same length.
func AssertAllClose(tb testing.TB, label string, actual, expected []float64, tolerance float64) {
	tb.Helper()
	if !slices.EqualFunc(actual, expected, func(a, e float64) bool { return isClose(a, e, tolerance) }) {
		tb.Errorf("%s is %v; expected %v within %g", label, actual, expected, tolerance)
	}
}

// AssertErrorContains fails the test unless err is not nil and its message contains substring.
func AssertErrorContains(tb testing.TB, err error, substring string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), substring) {
		tb.Errorf("the error is %v; expected one that contains %q", err, substring)
	}
}
