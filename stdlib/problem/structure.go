package problem

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/report"
)

// maxNestedLevels limits the levels of a nested input within one group, since a fit's cost grows with their cube.
const maxNestedLevels = 100

// LinkAt returns the link of element i of u.
func (p *Problem) LinkAt(i int) dist.Link { return dist.LinkOf(p.Law.Marginals()[p.Free[i]]) }

// InputName returns the user's name for element i of u.
func (p *Problem) InputName(i int) string { return p.Law.Names()[p.Free[i]] }

// MatchesInput reports whether name selects input: it is that input, or the vector of which that is an element.
func MatchesInput(name, input string) bool {
	return input == name || strings.HasPrefix(input, name+"[")
}

// findBlock returns the index in Blocks of the block that holds element i of u, or -1.
func (p *Problem) findBlock(i int) int {
	return slices.IndexFunc(p.Blocks, func(block []string) bool {
		return slices.ContainsFunc(block, func(name string) bool { return MatchesInput(name, p.InputName(i)) })
	})
}

// MayCorrelate reports whether the family estimates the correlation of the distinct random elements i and j of u.
func (p *Problem) MayCorrelate(i, j int) bool {
	if p.Family != dist.Full || p.LinkAt(i).NestedBy != "" || p.LinkAt(j).NestedBy != "" {
		return false
	}
	return p.Blocks == nil || p.findBlock(i) >= 0 && p.findBlock(i) == p.findBlock(j)
}

func (p *Problem) describeFamily() string {
	if p.Blocks != nil && p.Family == dist.Full {
		return "block"
	}
	return string(p.Family)
}

// HasNestedInputs reports whether any input is nested. Latent takes such an input to be constant within a unit; see
// Parameterize.
func (p *Problem) HasNestedInputs() bool {
	return slices.ContainsFunc(p.Random, func(i int) bool { return p.LinkAt(i).NestedBy != "" })
}

// NestedLevels returns, for input j of the model, the index of each row's level among those of its unit. It returns
// nil if the input is not nested, or the problem has no data.
func (p *Problem) NestedLevels(j int) []int {
	levels, _ := p.readNestedLevels(j) // New has checked the column
	return levels
}

func (p *Problem) readNestedLevels(j int) ([]int, error) {
	by := dist.LinkOf(p.Law.Marginals()[j]).NestedBy
	if by == "" || p.Data == nil {
		return nil, nil
	}
	column, err := p.Data.Column(by)
	if err != nil {
		return nil, err
	}
	levels, indices := make([]int, p.Rows), map[string]int{}
	for _, unit := range p.Units {
		clear(indices)
		for _, row := range unit.Rows {
			label := column.Label(row)
			if label == "" {
				return nil, fmt.Errorf("column %q is missing at index %d", column.Name, row)
			}
			if _, isSeen := indices[label]; !isSeen {
				indices[label] = len(indices)
			}
			levels[row] = indices[label]
		}
		if len(indices) > maxNestedLevels {
			return nil, fmt.Errorf("column %q has %d values within group %s, past the limit of %d", column.Name, len(indices), unit.Label, maxNestedLevels)
		}
	}
	return levels, nil
}

// checkDistributionStructure validates Blocks, the nested inputs and the unknown ones.
func (p *Problem) checkDistributionStructure() error {
	for j, part := range p.Law.Marginals() {
		name := p.Law.Names()[j]
		if point, isPoint := part.(dist.Point); isPoint && point.By != "" {
			return fmt.Errorf("%s is %v, but by= applies to a noise only; give the model the covariate %s, and an unknown input for each of its values", name, point, point.By)
		}
		if dist.LinkOf(part).NestedBy != "" && p.Group == "" {
			return fmt.Errorf("%s is nested, so the problem needs group=, the column of the groups that contain its levels", name)
		}
		if _, err := p.readNestedLevels(j); err != nil {
			return fmt.Errorf("nested input %s: %w", name, err)
		}
	}
	if err := p.checkBlockNames(); err != nil {
		return err
	}
	corr, _ := p.Law.Corr()
	for a := 0; corr != nil && a < len(p.Random); a++ {
		for _, j := range p.Random[:a] {
			i := p.Random[a]
			isIndependent := p.Family == dist.Full && !p.MayCorrelate(i, j) || p.LinkAt(i).NestedBy+p.LinkAt(j).NestedBy != ""
			if isIndependent && corr.At(p.Free[i], p.Free[j]) != 0 {
				return fmt.Errorf("%s and %s are correlated, but inputs in different blocks and nested inputs must be independent", p.InputName(j), p.InputName(i))
			}
		}
	}
	return nil
}

func (p *Problem) checkBlockNames() error {
	names, isListed := p.Law.Names(), make([]bool, p.Law.Dim())
	for _, name := range slices.Concat(p.Blocks...) {
		if !slices.ContainsFunc(names, func(input string) bool { return MatchesInput(name, input) }) {
			return fmt.Errorf("family names %s, which is no input%s", name, report.SuggestOrList(name, names))
		}
		for j, input := range names {
			if !MatchesInput(name, input) {
				continue
			}
			if isListed[j] {
				return fmt.Errorf("family names %s twice; expected each input in at most one block", input)
			}
			isListed[j] = true
		}
	}
	return nil
}
