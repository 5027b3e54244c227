package problem

import (
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/table"
)

func TestInexactCovariateMatches(t *testing.T) {
	for _, c := range []struct{ covariates, columns, expected string }{
		{"t", "T time", `either "T" or "time" could be meant`},
		{"t", "T Time", `either "T" or "Time" could be meant`},
		{"T", "t temperature", `either "t" or "temperature" could be meant`},
		{"t", "T y", `; t is the column "T"`},
		{"t time", "T TIME", `; t is the column "T"; time is the column "TIME"`},
		{"dose", "DOSE DOSE_GROUP", `; dose is the column "DOSE"`},
		{"t", "t T time", ""},
	} {
		var columns []table.Column
		for name := range strings.FieldsSeq(c.columns) {
			columns = append(columns, table.Column{Name: name, Numbers: []float64{1}})
		}
		data, _ := table.New(columns...)
		covariates := strings.Fields(c.covariates)
		actual := DescribeInexactMatches(data, covariates...)
		if _, err := ReadCovariates(model.Signature{Covariates: covariates}, data); err != nil {
			actual = err.Error()
		}
		if !strings.Contains(actual, c.expected) || c.expected == "" && actual != "" {
			t.Errorf("%s in %s: actual %q; expected %q", c.covariates, c.columns, actual, c.expected)
		}
	}
}
