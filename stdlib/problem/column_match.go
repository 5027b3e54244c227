package problem

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wellposed/wellposed/stdlib/table"
)

// findCovariateColumn is data.Column for name, one of covariates. It rejects an inexact match if name also abbreviates a
// numeric column that belongs to no covariate, as t does time beside T. Case is ignored in that test for a single letter.
func findCovariateColumn(data *table.Table, name string, covariates []string) (table.Column, error) {
	column, err := data.Column(name)
	if err != nil || column.Name == name {
		return column, err
	}
	for _, other := range data.Columns() {
		isAbbreviated := strings.HasPrefix(other.Name, name) || utf8.RuneCountInString(name) == 1 && strings.HasPrefix(table.Fold(other.Name), table.Fold(name))
		isTaken := slices.ContainsFunc(covariates, func(covariate string) bool { return table.Fold(covariate) == table.Fold(other.Name) })
		if isAbbreviated && !isTaken && !other.IsText() {
			return column, fmt.Errorf("no column has exactly that name, and either %q or %q could be meant; give the covariate the name of its column", column.Name, other.Name)
		}
	}
	return column, nil
}

// DescribeInexactMatches returns a clause such as `; t is the column "T"` for each of names that data matches only when
// case, spaces and underscores are ignored.
func DescribeInexactMatches(data *table.Table, names ...string) (clauses string) {
	for _, name := range names {
		if column, err := data.Column(name); err == nil && column.Name != name {
			clauses += fmt.Sprintf("; %s is the column %q", name, column.Name)
		}
	}
	return clauses
}
