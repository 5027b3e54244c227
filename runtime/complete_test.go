package runtime_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
)

func TestCompletion(t *testing.T) {
	dir := t.TempDir()
	in := runtime.New(runtime.Options{Dir: dir, Files: true})
	err := errors.Join(os.Mkdir(filepath.Join(dir, "data"), 0o700), os.WriteFile(filepath.Join(dir, "data", "t.csv"), []byte("flow,flow rate\n1,2\n"), 0o600))
	if _, evalErr := in.Eval(t.Context(), `gauges = read("data/t.csv"); r = lsq([[1], [2]], [1, 2.1]); σmax = 3`); err != nil || evalErr != nil {
		t.Fatal(err, evalErr)
	}
	for code, expected := range map[string]string{
		"x = 2 * linsp":           "ace",
		"1..σ":                    "max",
		"gaug":                    "es",
		"gauges.fl":               "ow",
		`gauges["flow`:            "| rate",
		"r.coe":                   "f|f_ci",
		"nothing.at.al":           "",
		`read("a(", de`:           "cimal=",
		"read(\"a\",\n  len(deci": "",
		`read("da`:                "ta/",
		`include "data/`:          "t.csv",
		`plot(gauges, kind="h`:    "istogram",
		`plot(gauges, y="flow r`:  "ate",
		`help("linsp`:             "ace",
		"1 # linsp":               "",
	} {
		suffixes := in.Complete(code)
		for i, completion := range suffixes {
			suffixes[i] = strings.TrimPrefix(completion, code)
		}
		if actual := strings.Join(suffixes, "|"); actual != expected {
			t.Errorf("%q: got %q, expected %q", code, actual, expected)
		}
	}
	if actual := runtime.New(runtime.Options{Dir: dir}).Complete(`read("da`); actual != nil {
		t.Errorf("without the Files permission: got %q", actual)
	}
}
