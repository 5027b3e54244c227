package invert

import (
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// integrationRule integrates each unit's z out: a rule for standard normal expectations, and how its nodes are adapted
// to the unit's posterior.
type integrationRule struct {
	quadrature.Cubature // the units take its sets of nodes in turn
	name                string
	// searchesModes enables the search for further modes, and coversPrior adds the distribution of X as a component.
	searchesModes, coversPrior bool
	// followsRidge makes the nodes follow a curved ridge.
	followsRidge bool
	// isQuasiRandom is true for quasi-random nodes, whose error falls slowly.
	isQuasiRandom bool
	// isLaplace selects the Laplace approximation, which has no nodes.
	isLaplace bool
	// fixed, if not nil, holds nodes that are already adapted and evaluated, and replaces every field but name.
	fixed *fixedNodes
	// warmStart holds the modes from which the searches start, or is nil.
	warmStart model.Block
}

// maxProductDimension is the largest number of random inputs for which tensor-product rules are used.
const maxProductDimension = 4

// schedule holds constructors of rules, in order of increasing accuracy.
type schedule []func() (*integrationRule, error)

// ruleStage is a kind of rule, at several sizes.
type ruleStage struct {
	build       func(dim, size int, seed stream.Seed) (*integrationRule, error)
	coversPrior bool
	sizes       []int
}

func (est *estimator) buildSchedule(seed stream.Seed, stages ...ruleStage) (all schedule) {
	for _, stage := range stages {
		for _, size := range stage.sizes {
			step := len(all)
			all = append(all, func() (*integrationRule, error) {
				built, err := stage.build(est.r, size, seed.Split(step))
				if err == nil {
					// A costly model is searched for further modes only after three rules have disagreed.
					built.searchesModes, built.coversPrior = step > 2 || step > 0 && !est.isCostly, stage.coversPrior
				}
				return built, err
			})
		}
	}
	return all
}

// newUnimodalStage returns the first stage of every schedule, for posteriors that are nearly Gaussian.
func (est *estimator) newUnimodalStage() ruleStage {
	switch r := est.r; {
	case r > maxProductDimension && est.isCostly:
		return ruleStage{est.newSobolRule, false, []int{max(64, 4*r), max(256, 8*r), max(1024, 32*r), max(4096, 64*r)}}
	case r > maxProductDimension:
		return ruleStage{est.newSobolRule, false, []int{max(256, 8*r), max(1024, 32*r), max(4096, 64*r)}}
	case est.isCostly:
		return ruleStage{newHermiteRule, false, [][]int{{5, 9, 20}, {4, 6, 10}, {3, 4, 5, 8}, {3, 4, 5}}[r-1]}
	default:
		return ruleStage{newHermiteRule, false, [][]int{{9, 20, 41}, {5, 10, 19}, {4, 7, 12}, {3, 5, 8}}[r-1]}
	}
}

// buildQuadratureSchedule returns the schedule for nodes that are adapted again at every parameter vector.
func (est *estimator) buildQuadratureSchedule(seed stream.Seed) schedule {
	if est.r == 0 || est.isLinearGaussian() || est.usesLaplace {
		return schedule{func() (*integrationRule, error) { return &integrationRule{isLaplace: true}, nil }}
	}
	unimodal, sobol := est.newUnimodalStage(), ruleStage{est.newSobolRule, true, []int{1 << 12, 1 << 14, 1 << 16}}
	switch est.r {
	case 1:
		return est.buildSchedule(seed, unimodal, ruleStage{newTrapezoidRule, true, []int{128, 600, 3000}})
	case 2:
		return est.buildSchedule(seed, unimodal, ruleStage{newRidgeRule, false, []int{11, 21, 41}}, ruleStage{newTrapezoidRule, true, []int{40, 90, 200}})
	case 3:
		return est.buildSchedule(seed, unimodal, ruleStage{newRidgeRule, false, []int{7, 12, 18}}, sobol)
	case maxProductDimension:
		return est.buildSchedule(seed, unimodal, ruleStage{newRidgeRule, false, []int{5, 8, 10}}, sobol)
	}
	return est.buildSchedule(seed, unimodal, ruleStage{est.newSobolRule, true, []int{1 << 13, 1 << 15}})
}

// buildFixedNodeSchedule returns the schedule for nodes that are evaluated once.
func (est *estimator) buildFixedNodeSchedule(seed stream.Seed) schedule {
	unimodal := est.newUnimodalStage()
	if est.r <= 2 && !est.isCostly { // the later rules for moving nodes are then more accurate than Sobol' points, and cheap
		return est.buildSchedule(seed, unimodal)
	}
	if size := unimodal.sizes[0]; est.isCostly && est.r > maxProductDimension {
		unimodal.sizes = []int{2 * size, 8 * size, 32 * size} // without a control variate, the gradient needs more nodes
	}
	return est.buildSchedule(seed, unimodal, ruleStage{est.newSobolRule, true, []int{1 << 11, 1 << 12, 1 << 13, 1 << 14}})
}

func newHermiteRule(dim, axisNodeCount int, _ stream.Seed) (*integrationRule, error) {
	nodes, weights := quadrature.GaussHermite(axisNodeCount)
	return newProductRule("adaptive Gauss-Hermite quadrature", dim, nodes, weights), nil
}

func newRidgeRule(dim, axisNodeCount int, _ stream.Seed) (*integrationRule, error) {
	nodes, weights := quadrature.GaussHermite(axisNodeCount)
	rule := newProductRule("Gauss-Hermite quadrature along a ridge", dim, nodes, weights)
	rule.followsRidge = true
	return rule, nil
}

// newTrapezoidRule returns a rule that is more accurate than Gauss-Hermite at a kink or a thin ridge.
func newTrapezoidRule(dim, axisNodeCount int, _ stream.Seed) (*integrationRule, error) {
	const halfWidth = 6.5 // standard deviations
	nodes, weights := quadrature.NormalMidpoint(axisNodeCount, halfWidth)
	return newProductRule("adaptive trapezoid quadrature", dim, nodes, weights), nil
}

func newProductRule(name string, dim int, axisNodes, axisWeights []float64) *integrationRule {
	cubature := quadrature.NewProductCubature(dim, axisNodes, axisWeights)
	return &integrationRule{Cubature: cubature, name: fmt.Sprintf("%s, %d nodes", name, cubature.Len())}
}

// newSobolRule returns a quasi-Monte Carlo rule, which is exact for a linear model. The errors of units that share a set
// of nodes add up instead of averaging out, so it has many independently scrambled sets.
func (est *estimator) newSobolRule(dim, nodeCount int, seed stream.Seed) (*integrationRule, error) {
	const maxSets, maxTotalNodes = 256, 1 << 16
	setCount := max(1, min(len(est.Units), maxSets, maxTotalNodes/nodeCount))
	cubature, err := quadrature.NewSobolCubature(est.workerPool, dim, nodeCount, setCount, seed)
	name := fmt.Sprintf("adaptive importance sampling, %d Sobol' points", nodeCount)
	return &integrationRule{Cubature: cubature, name: name, isQuasiRandom: true}, err
}

// loadNodes writes each copy's node number step, and its log weight, to that copy's lanes. The copies divide the nodes.
func (r *integrationRule) loadNodes(b *batch, step int, node batchedMatrix, logWeight []float64) {
	for c := range b.copies {
		i, lo, hi := step*b.copies+c, c*b.units, (c+1)*b.units
		weight := math.Inf(-1)
		if i < r.Len() {
			weight = r.LogWeights[i]
		}
		i = min(i, r.Len()-1)
		for lane := lo; lane < hi; lane++ {
			logWeight[lane] = weight
		}
		for j, cell := range node.cells {
			if r.SetCount <= 1 {
				for lane, x := lo, r.Nodes[j][i]; lane < hi; lane++ {
					cell[lane] = x
				}
				continue
			}
			for lane, set := lo, b.first%r.SetCount; lane < hi; set = 0 {
				lane += copy(cell[lane:hi], r.Nodes[j][i*r.SetCount+set:(i+1)*r.SetCount])
			}
		}
	}
}
