package dist

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Family specifies which parameters of a covariance matrix are unknown.
type Family string

// The covariance families.
const (
	Scale    Family = "scale"    // one scale factor on a known matrix
	Diagonal Family = "diagonal" // each variance
	Full     Family = "full"     // every entry
)

// Law is the joint distribution of one or more variables: one Marginal per variable, coupled by a Gaussian copula.
// It is immutable: callers must not modify the slices and matrices that its methods return.
type Law struct {
	names      []string // nil if the variables are positional
	innerNames []string // set by Joint: each variable's name in its source distribution, or ""
	marginals  []Marginal
	corr       *mat.SymDense // the copula's correlation matrix; nil if the variables are independent
	factor     *mat.Dense    // the lower Cholesky factor of corr
	family     Family
}

// Of returns the univariate distribution with marginal m.
func Of(m Marginal) *Law { return Independent(Scale, m) }

// Independent returns the joint distribution of independent, unnamed variables.
func Independent(family Family, marginals ...Marginal) *Law {
	return &Law{marginals: marginals, family: family}
}

// Fixed returns the degenerate distribution of variables that are constant at values.
func Fixed(values []float64) *Law {
	marginals := make([]Marginal, len(values))
	for j, x := range values {
		marginals[j] = Point{Value: x}
	}
	return Independent(Scale, marginals...)
}

// Gaussian returns N(mean, cov). cov must be symmetric and positive definite. It is factorized as a correlation
// matrix, so the scales of the variables do not matter.
func Gaussian(pool parallel.Pool, mean []float64, cov mat.Matrix) (*Law, error) {
	corr, err := num.Symmetrize(cov)
	if err != nil {
		return nil, fmt.Errorf("cov: %w", err)
	}
	n := corr.SymmetricDim()
	if len(mean) != n {
		return nil, fmt.Errorf("mean has %s, but cov is %d x %d", report.FormatCount(len(mean), "value"), n, n)
	}
	distribution, sd := Independent(Full, make([]Marginal, n)...), make([]float64, n)
	for i := range n {
		sd[i] = math.Sqrt(corr.At(i, i))
		if !(sd[i] > 0) {
			return nil, fmt.Errorf("cov is not positive definite: entry [%d, %d] is %v; expected a positive variance", i, i, corr.At(i, i))
		}
		if distribution.marginals[i], err = Normal(mean[i], sd[i]); err != nil {
			return nil, err
		}
	}
	raw, products := corr.RawSymmetric(), make([]float64, n)
	for i := range n {
		row := raw.Data[i*raw.Stride : i*raw.Stride+n]
		vec.Mul(products, sd, sd[i:i+1])
		vec.Div(row, row, products)
		row[i] = 1
	}
	if err := distribution.setCorrelation(pool, corr); err != nil {
		return nil, fmt.Errorf("cov: %w", err)
	}
	return distribution, nil
}

// setCorrelation stores corr and its Cholesky factor, or nil for both if corr is diagonal.
func (l *Law) setCorrelation(pool parallel.Pool, corr *mat.SymDense) (err error) {
	l.corr, l.factor = nil, nil
	for i := range l.marginals {
		for j := range i {
			if corr.At(i, j) != 0 {
				l.corr = corr
				l.factor, err = linalg.Cholesky(pool, corr)
				return err
			}
		}
	}
	return nil
}

// Joint concatenates distributions under the given names. A multivariate one yields name[0], name[1] and so on.
// corr is the copula's correlation matrix, or nil; it covers either all the variables or only the random ones.
func Joint(pool parallel.Pool, names []string, distributions []*Law, corr mat.Matrix) (*Law, error) {
	if len(distributions) == 0 {
		return nil, errors.New("a joint distribution needs at least one input, as in joint(a=normal(0, sd=1))")
	}
	joint := &Law{family: Diagonal}
	for i, distribution := range distributions {
		joint.innerNames = append(joint.innerNames, make([]string, distribution.Dim())...)
		copy(joint.innerNames[len(joint.marginals):], distribution.names)
		if joint.marginals = append(joint.marginals, distribution.marginals...); distribution.Dim() == 1 {
			joint.names = append(joint.names, names[i])
			continue
		}
		joint.names = append(joint.names, model.ElementNames(names[i], distribution.Dim())...)
		if distribution.family == Full || distribution.corr != nil {
			joint.family = Full
		}
		if distribution.corr != nil && corr != nil {
			return nil, fmt.Errorf("%s has correlations of its own, so corr cannot be given too", names[i])
		}
	}
	if corr == nil && joint.family != Full {
		return joint, nil
	}
	joint.family = Full
	n := joint.Dim()
	if err := num.CheckSize(n, n); err != nil {
		return nil, err
	}
	fullCorr, offset := mat.NewSymDense(n, linalg.Identity(n).RawMatrix().Data), 0
	for _, distribution := range distributions {
		if distribution.corr != nil {
			fullCorr.SliceSym(offset, offset+distribution.Dim()).(*mat.SymDense).CopySym(distribution.corr)
		}
		offset += distribution.Dim()
	}
	if corr != nil {
		if err := joint.copyCorrelations(fullCorr, corr); err != nil {
			return nil, fmt.Errorf("corr: %w", err)
		}
	}
	if err := joint.setCorrelation(pool, fullCorr); err != nil {
		return nil, fmt.Errorf("corr: %w", err)
	}
	return joint, nil
}

// InnerName returns the name that variable j had in the distribution passed to Joint, or "" if it had none.
func (l *Law) InnerName(j int) string {
	if l.innerNames == nil {
		return ""
	}
	return l.innerNames[j]
}

// copyCorrelations validates corr and copies its entries for the random variables into dst.
func (l *Law) copyCorrelations(dst *mat.SymDense, corr mat.Matrix) error {
	symmetric, err := num.Symmetrize(corr)
	if err != nil {
		return err
	}
	random, n := l.Random(), symmetric.SymmetricDim()
	if n != l.Dim() && n != len(random) {
		return fmt.Errorf("the matrix is %d x %d, but there are %s", n, n, report.FormatCount(len(random), "random input"))
	}
	for i := range n {
		if math.Abs(symmetric.At(i, i)-1) > 1e-10 {
			return fmt.Errorf("entry [%d, %d] is %v; expected 1 on the diagonal", i, i, symmetric.At(i, i))
		}
	}
	for a, i := range random {
		for b, j := range random[:a] {
			if n == l.Dim() {
				dst.SetSym(i, j, symmetric.At(i, j))
			} else {
				dst.SetSym(i, j, symmetric.At(a, b))
			}
		}
	}
	return nil
}

// Dim is the number of variables.
func (l *Law) Dim() int { return len(l.marginals) }

// Names returns the variables' names, or nil if they are positional.
func (l *Law) Names() []string { return l.names }

// Marginals returns the marginal distribution of each variable.
func (l *Law) Marginals() []Marginal { return l.marginals }

// Family returns the covariance family implied by how the distribution was constructed.
func (l *Law) Family() Family { return l.family }

// Corr returns the copula's correlation matrix and its lower Cholesky factor, or nil for both if the variables are independent.
func (l *Law) Corr() (corr *mat.SymDense, factor *mat.Dense) { return l.corr, l.factor }

// Random returns the indices of the variables that are not a Point.
func (l *Law) Random() []int {
	var random []int
	for j, marginal := range l.marginals {
		if _, isPoint := marginal.(Point); !isPoint {
			random = append(random, j)
		}
	}
	return random
}

// IsGaussian reports whether every variable is normal.
func (l *Law) IsGaussian() bool {
	return !slices.ContainsFunc(l.marginals, func(m Marginal) bool { _, ok := m.(normal); return !ok })
}

// Select returns the joint distribution of the variables at the given distinct indices, in that order.
func (l *Law) Select(pool parallel.Pool, indices []int) (*Law, error) {
	if len(indices) == l.Dim() && slices.IsSorted(indices) {
		clone := *l
		return &clone, nil
	}
	selected := &Law{family: l.family}
	for _, j := range indices {
		if selected.marginals = append(selected.marginals, l.marginals[j]); l.names != nil {
			selected.names = append(selected.names, l.names[j])
		}
	}
	if l.corr == nil || len(indices) == 0 {
		return selected, nil
	}
	var corr mat.SymDense
	corr.SubsetSym(l.corr, indices)
	return selected, selected.setCorrelation(pool, &corr)
}

// Arrange reorders and names the variables to match the inputs of s: by name if both have names, else by position.
func (l *Law) Arrange(pool parallel.Pool, s model.Signature) (*Law, error) {
	if l.names == nil || s.Positional {
		if l.Dim() != len(s.Inputs) {
			return nil, fmt.Errorf("%s has %s (%s), but the distribution has %d", s.Name, report.FormatCount(len(s.Inputs), "input"), report.JoinWords(s.Inputs, "and"), l.Dim())
		}
		named := *l
		if l.names == nil {
			named.names = s.Inputs
		}
		return &named, nil
	}
	order := slices.Repeat([]int{-1}, len(s.Inputs))
	for j, name := range l.names {
		input := max(slices.Index(s.Inputs, name), slices.Index(s.Inputs, name+"[0]"))
		if input < 0 {
			return nil, fmt.Errorf("the distribution names %s, which is not an input of %s%s", name, s.Name, report.SuggestOrList(name, s.Inputs))
		}
		order[input] = j
	}
	if missing := slices.Index(order, -1); missing >= 0 {
		return nil, fmt.Errorf("the distribution omits %s, an input of %s; give it a distribution, a number or unknown(start)", s.Inputs[missing], s.Name)
	}
	arranged, err := l.Select(pool, order)
	if err != nil {
		return nil, err
	}
	arranged.names = s.Inputs
	return arranged, nil
}

// Moved returns a distribution with the same links, in which the latent Gaussians at indices have the given mean and
// covariance. A variance of 0 yields an unknown Point. Correlations are shrunk by a relative 1e-12, so that a singular
// cov remains factorizable.
func (l *Law) Moved(pool parallel.Pool, indices []int, mean []float64, cov mat.Symmetric, family Family) (*Law, error) {
	moved := &Law{names: l.names, marginals: slices.Clone(l.marginals), family: family}
	n := l.Dim()
	corr := mat.NewSymDense(n, linalg.Identity(n).RawMatrix().Data)
	for a, j := range indices {
		link := LinkOf(l.marginals[j])
		link.Mean, link.SD = mean[a], math.Sqrt(cov.At(a, a))
		if !num.IsFinite(link.Mean + link.SD) {
			return nil, fmt.Errorf("variable %d has mean %v and variance %v; expected finite values and a non-negative variance", j, mean[a], cov.At(a, a))
		}
		moved.marginals[j] = link.Marginal()
		for b, i := range indices[:a] {
			if scale := link.SD * math.Sqrt(cov.At(b, b)); scale > 0 {
				corr.SetSym(i, j, cov.At(a, b)/scale*(1-1e-12))
			}
		}
	}
	return moved, moved.setCorrelation(pool, corr)
}

// WithMarginals returns the distribution that has l's names and copula, and the given marginals.
func (l *Law) WithMarginals(marginals []Marginal) *Law {
	result := *l
	result.marginals = marginals
	return &result
}

// Labels returns the variables' names, or x0, x1 and so on if they are positional.
func (l *Law) Labels() []string {
	if l.names == nil {
		return model.NumberedNames("x", l.Dim())
	}
	return slices.Clip(l.names)
}
