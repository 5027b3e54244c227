package stdlib

import (
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/invert"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func invertBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: `invert(p, data=, y=, method="ml", constraint=, margin=, prior=, hold=, draws=, chains=, failed="stop", seed=)`,
			Doc: "Estimates the distribution of the latent input of the problem p from observations. data is a table with the outputs " +
				"(y names their columns) and any covariates, or a vector of observations at p's rows. method is " +
				`"ml" (maximum likelihood), "laplace" or "ecme" (both approximate unless the model is linear), "sem", "saem" or "bayes". ` +
				`constraint="sobol" or "fisher" keeps that margin at or above margin, and free then holds the fit without it. ` +
				`hold names what keeps the problem's value: an input ("a") or one of its parameters ("mean a", "sd a"). ` +
				"prior is niw(...) or joint(mean=, sd=, noise=) of distributions, and draws is " +
				"for each chain. Fields: parameters mean sd cov noise noise_parameters se sd_se noise_se mean_ci sd_ci noise_ci loglik aic bic " +
				"converged boundary law effects effects_sd shrinkage groups fitted residuals marginal_residuals outliers fit_rejected check margin margin_ci free active; bayes adds draws ess " +
				"tail_ess rhat mcse probability.",
			Example: "model g(x; d) = d * x\n" +
				"p = problem(g, normal(1, sd=1), noise=0.7, data=table(d=[1, 2, 3, 1, 2, 3]))\n" +
				"invert(p, [0.3, 1.9, 1.1, 2.6, 0.8, 4.5])",
		}, solveInversion),
		value.Declare(value.Entry{
			Signature: "niw(mean=, weight=1, scale=, dof=)",
			Doc: "A normal-inverse-Wishart prior for invert. The covariance is inverse-Wishart with that scale and dof, and " +
				"the mean is normal about mean, with the covariance over weight. scale is a matrix, its diagonal, or one number. " +
				"By default dof is the number of inputs plus 2, and the prior is centred on the problem's own distribution.",
			Example: "niw(mean=[30, 50], weight=1, scale=diag([18, 0.5]), dof=5)",
		}, newNIW),
	}
}

func solveInversion(c *value.Call) (*invert.Result, error) {
	p := c.Problem("p")
	opts := invert.Options{
		Settings:   c.FixedSeedSettings(),
		Method:     invert.Method(c.Choice("method", "ml", "laplace", "ecme", "sem", "saem", "bayes")),
		Y:          c.Texts("y"),
		Hold:       c.Texts("hold"),
		Constraint: invert.Sense(c.Choice("constraint", "sobol", "fisher")),
		Margin:     c.Positive("margin"),
		Draws:      c.Count("draws"),
		Chains:     c.Count("chains"),
		DropFailed: shouldDropFailed(c),
	}
	if opts.Method != invert.ML && opts.Method != invert.Laplace && opts.Method != invert.ECME {
		opts.Settings = c.Settings()
	}
	switch prior := c.Any("prior").(type) {
	case nil:
	case *invert.NIW:
		opts.NIW = prior
	case *dist.Law:
		opts.Prior = prior
	default:
		c.RejectKind("prior", "niw(...) or joint(mean=distribution, sd=distribution)")
	}
	return invert.Solve(c.Context, p, parseObservations(c, p), opts)
}

// parseObservations unpacks data: a table, a vector for the one output, or a matrix with a column for each.
func parseObservations(c *value.Call, p *problem.Problem) *table.Table {
	var columns model.Block
	switch data := c.Any("data").(type) {
	case nil:
		return nil
	case *table.Table:
		return data
	case []float64:
		columns = model.Block{data}
	case *mat.Dense:
		if !data.IsEmpty() {
			columns = model.BlockFromMatrix(data)
		}
	default:
		c.RejectKind("data", "a table, or a vector of observations")
	}
	if c.Has("y") {
		c.Reject("y", "y names columns, so data must be a table")
	}
	data, err := invert.NewObservationTable(p, columns)
	c.Check("data", err)
	return data
}

// parseCovarianceFamily unpacks family: the name of one, or a list of blocks, each a list of the names of correlated inputs.
func parseCovarianceFamily(c *value.Call) (family dist.Family, blocks [][]string) {
	const expected = `"scale", "diagonal", "full" or a list of blocks such as [["a", "b"], ["c"]]`
	if _, isText := c.Any("family").(string); isText || !c.Has("family") {
		return dist.Family(c.Choice("family", "scale", "diagonal", "full")), nil
	}
	for _, item := range value.As[value.List](c, "family", expected) {
		names, ok := value.Texts(item)
		if _, isText := item.(string); !ok || isText {
			c.RejectKind("family", expected)
		}
		blocks = append(blocks, names)
	}
	return dist.Full, blocks
}

func newNIW(c *value.Call) (*invert.NIW, error) {
	prior := &invert.NIW{Mean: c.FiniteVector("mean"), Weight: c.Positive("weight"), Dof: c.Positive("dof")}
	if _, isMatrix := c.Any("scale").(*mat.Dense); isMatrix {
		prior.Scale = c.Matrix("scale")
	} else if diagonal := c.FiniteVector("scale"); diagonal != nil {
		c.Check("scale", num.CheckSize(len(diagonal), len(diagonal)))
		prior.Scale = linalg.Diagonal(diagonal)
	}
	return prior, prior.Check()
}
