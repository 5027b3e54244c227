package invert

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// NIW is the normal-inverse-Wishart prior: Gamma ~ IW(Scale, Dof), and the mean ~ N(Mean, Gamma/Weight).
// In the diagonal family each variance has its marginal distribution under that prior, Scale[j,j] / chi-square(Dof-p+1),
// and in the scale family so has their common factor.
type NIW struct {
	// Mean has a value for each input or one for all. It is the problem's if nil.
	Mean []float64 `json:"mean"`
	// Weight is the prior sample size of Mean, in units; 1 if 0.
	Weight float64 `json:"weight"`
	// Scale has a row for each input, or is 1 x 1 for a multiple of the identity. If nil, the prior mean of Gamma is the
	// problem's covariance.
	Scale *mat.Dense `json:"scale"`
	// Dof must be above p-1; it is p+2 if 0.
	Dof float64 `json:"dof"`
}

// Check validates the prior independently of any problem.
func (n *NIW) Check() error {
	if !(n.Weight >= 0 && n.Dof >= 0 && num.IsFinite(n.Weight+n.Dof)) {
		return fmt.Errorf("weight is %v and dof is %v; expected positive finite numbers", n.Weight, n.Dof)
	}
	if n.Scale == nil {
		return nil
	}
	scale, err := num.Symmetrize(n.Scale)
	if err == nil {
		_, err = linalg.Cholesky(parallel.Pool{}, scale)
	}
	if err != nil {
		return fmt.Errorf("scale: %w", err)
	}
	p := scale.SymmetricDim()
	if p > 1 && len(n.Mean) > 1 && len(n.Mean) != p {
		return fmt.Errorf("mean has %s, but scale is %d x %d", report.FormatCount(len(n.Mean), "value"), p, p)
	}
	return n.checkDof(p)
}

func (n *NIW) checkDof(p int) error {
	if n.Dof != 0 && n.Dof <= float64(p-1) {
		return fmt.Errorf("dof is %s; for %s it must be above %d", report.FormatNumber(n.Dof), report.FormatCount(p, "input"), p-1)
	}
	return nil
}

func (n *NIW) String() string {
	var parts []string
	if n.Mean != nil {
		parts = append(parts, "mean=["+report.FormatNumbers(n.Mean)+"]")
	}
	parts = append(parts, "weight="+report.FormatNumber(cmp.Or(n.Weight, 1)))
	if n.Scale != nil {
		rows := make([]string, min(n.Scale.RawMatrix().Rows, 6))
		for i := range rows {
			rows[i] = "[" + report.FormatNumbers(n.Scale.RawRowView(i)) + "]"
		}
		if len(rows) < n.Scale.RawMatrix().Rows {
			rows = append(rows, "...")
		}
		parts = append(parts, "scale=["+strings.Join(rows, ", ")+"]")
	}
	if n.Dof != 0 {
		parts = append(parts, "dof="+report.FormatNumber(n.Dof))
	}
	return "niw(" + strings.Join(parts, ", ") + ")"
}

func (b *parameterPrior) useNIW(n *NIW) error {
	est, size := b.est, max(len(n.Mean), 1)
	if n.Scale != nil {
		size = max(size, n.Scale.RawMatrix().Rows)
	}
	random := table.Gather(est.Random, est.estimatedZ)
	if len(random) == 0 {
		return errors.New("niw needs a random input to estimate; use joint(mean=distribution)")
	}
	if !est.hasRegularStructure {
		return errors.New("niw does not cover nested inputs, covariance blocks or an input that is held in part; use joint(mean=distribution, sd=distribution)")
	}
	inputs, err := est.matchByLength("niw", size, random, est.meanIndices, est.Random, listIndices(est.p))
	if err = cmp.Or(err, n.Check(), n.checkDof(len(inputs))); err != nil {
		return err
	}
	dof, cov := cmp.Or(n.Dof, float64(len(inputs)+2)), est.Source.Cov()
	mean := func(i int) float64 {
		if n.Mean == nil {
			return est.Ranges[i].Constrain(est.Mean[i])
		}
		return n.Mean[min(slices.Index(inputs, i), len(n.Mean)-1)]
	}
	scale := func(i, j int) float64 {
		switch {
		case n.Scale == nil:
			return cov.At(i, j) * max(1, dof-float64(len(inputs))-1)
		case n.Scale.RawMatrix().Rows > 1:
			return n.Scale.At(slices.Index(inputs, i), slices.Index(inputs, j))
		case i == j:
			return n.Scale.At(0, 0)
		}
		return 0
	}
	storage := &arena{width: 1}
	b.center, b.root, b.sds = storage.allocMatrix(len(random), 1), storage.allocZeros(len(random), len(random)), nil
	if b.weight, b.dof = cmp.Or(n.Weight, 1), dof-float64(len(inputs))+1; est.Family == dist.Full {
		b.dof += float64(len(random) - 1)
	}
	for m, i := range random {
		b.center.cells[m][0] = mean(i)
		for l, j := range random[:m+1] {
			b.root.at(m, l)[0] = scale(i, j)
		}
	}
	storage.factorCholesky(b.root)
	for a, i := range est.meanIndices {
		switch {
		case slices.Contains(random, i):
			b.means[a].Marginal = nil
		case !slices.Contains(inputs, i) || err != nil:
		case n.Scale != nil:
			b.means[a].support = est.Ranges[i]
			b.means[a].Marginal, err = dist.Normal(mean(i), math.Sqrt(scale(i, i)/b.weight))
		default:
			return fmt.Errorf("niw has a mean for %s, which has no variance to scale its prior; give scale too, or leave %[1]s out", est.InputName(i))
		}
	}
	b.descriptions = []string{n.String()}
	return err
}
