package dist

import (
	"errors"
	"fmt"
	"slices"
)

// nested is a normal or lognormal variable that is drawn anew for each value of the column by, within a group.
type nested struct {
	Marginal
	by string
}

func (n nested) String() string { return fmt.Sprintf("nested(%v, by=%q)", n.Marginal, n.by) }

// Nest returns the distribution in which each variable is drawn anew for each value of the data column by.
func (l *Law) Nest(by string) (*Law, error) {
	switch {
	case by == "":
		return nil, errors.New("by is empty; expected the name of a column")
	case l.corr != nil:
		return nil, errors.New("the variables are correlated; expected independent ones")
	}
	result := *l
	result.marginals = slices.Clone(l.marginals)
	for j, m := range l.marginals {
		if link := LinkOf(m); link.Base != nil || link.SD == 0 || link.NestedBy != "" {
			return nil, fmt.Errorf("%v cannot be nested; expected a normal or lognormal distribution", m)
		}
		result.marginals[j] = nested{m, by}
	}
	return &result, nil
}
