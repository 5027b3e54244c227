package invert

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/proposal"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// adaptiveProposal is a multivariate Student distribution fitted to a chain's warm-up, in unconstrained coordinates. It
// generates independence proposals, and its scale matrix preconditions a random walk.
type adaptiveProposal struct {
	mean []float64
	// root is the Cholesky factor of the scale matrix. factor is a view of it, and student of both it and mean.
	root    *mat.Dense
	factor  proposal.Factor
	student proposal.Student
	// width is the step size of the random walk.
	width    float64
	isFitted bool
	// draws holds the warm-up draws since the last fit, one after another, and normals is scratch space.
	draws, normals []float64
	// independenceCount and acceptCount count the independence proposals since the last fit, and walkCount the random-walk steps.
	independenceCount, acceptCount, walkCount float64
}

const proposalDof = 8

// newProposal returns the initial proposal at theta, from the expected information and the parameter scales.
func (est *estimator) newProposal(theta *parameters, l laplaceApproximation, scales []float64) *adaptiveProposal {
	n := est.parameterCount()
	p := &adaptiveProposal{mean: make([]float64, n), normals: make([]float64, n+proposalDof), width: 2 / math.Sqrt(float64(n))}
	cov, x, diagonal := mat.NewSymDense(n, nil), est.toVector(theta), 1.0
	for i := n - 1; i >= 0; i-- {
		sd := scales[i]
		if a := i - len(est.meanIndices); a >= 0 && a < len(est.covParameters) && !est.covParameters[a].isRelative {
			if est.isDiagonal(est.covParameters[a]) {
				diagonal = x[i]
			}
			sd = min(0.5, sd/diagonal)
		}
		cov.SetSym(i, i, sd*sd)
	}
	if k := len(est.meanIndices); k > 0 {
		means := cov.SliceSym(0, k).(*mat.SymDense)
		means.ScaleSym(0.1, means)
		means.SymRankK(means, 1, optimize.FactorPseudoInverse(est.regularizeMeanInformation(l)))
	}
	if !p.setCovariance(cov) {
		p.setRoot(linalg.Diagonal(scales))
	}
	return p
}

func (p *adaptiveProposal) setRoot(root *mat.Dense) {
	p.root, p.factor = root, proposal.NewFactor(root)
	p.student = proposal.NewStudent(p.mean, p.factor, proposalDof)
}

// setCovariance replaces the scale matrix by cov if that is positive definite, and reports whether it is.
func (p *adaptiveProposal) setCovariance(cov *mat.SymDense) bool {
	root, err := linalg.Cholesky(parallel.Pool{}, cov)
	if err == nil {
		p.setRoot(root)
	}
	return err == nil
}

func (p *adaptiveProposal) sampleNormals(count int, random *rand.Rand) []float64 {
	for i := range count {
		p.normals[i] = random.NormFloat64()
	}
	return p.normals[:count]
}

// addGaussianStep adds to x a normal vector whose covariance is width^2 times the scale matrix.
func (p *adaptiveProposal) addGaussianStep(x []float64, width float64, random *rand.Rand) {
	p.factor.Unwhiten(x, x, width, p.sampleNormals(len(x), random))
}

// sampleIndependent sets x to a draw from the Student distribution.
func (p *adaptiveProposal) sampleIndependent(x []float64, random *rand.Rand) {
	p.student.Draw(x, p.sampleNormals(p.student.NormalCount(), random), 1)
}

func (p *adaptiveProposal) recordDraw(x []float64) { p.draws = append(p.draws, x...) }

func (p *adaptiveProposal) recordIndependenceStep(accepted bool) {
	if p.independenceCount++; accepted {
		p.acceptCount++
	}
}

// adaptWidth takes a Robbins-Monro step in log width towards the target acceptance rate.
func (p *adaptiveProposal) adaptWidth(accepted bool) {
	const targetAcceptance = 0.3
	p.walkCount++
	change := -targetAcceptance
	if accepted {
		change++
	}
	p.width *= math.Exp(change / math.Sqrt(p.walkCount))
}

// refit matches the mean and covariance of the draws since the last fit, and returns the acceptance rate of the
// independence proposals over that window.
func (p *adaptiveProposal) refit() (acceptanceRate float64) {
	n := len(p.mean)
	count := float64(len(p.draws) / n)
	clear(p.mean)
	for x := range slices.Chunk(p.draws, n) {
		vec.Axpy(p.mean, 1/count, x)
	}
	// The estimate is shrunk towards the previous scale matrix, in case the chain has hardly moved.
	priorCount := 5 + float64(n)
	cov := mat.NewSymDense(n, nil)
	cov.SymOuterK(priorCount/(count+priorCount)*min(1, p.width*p.width*float64(n)/4), p.root)
	for x := range slices.Chunk(p.draws, n) {
		vec.Sub(x, x, p.mean)
		cov.SymRankOne(cov, 1/(count+priorCount), mat.NewVecDense(n, x))
	}
	acceptanceRate = p.acceptCount / max(1, p.independenceCount)
	p.isFitted = p.setCovariance(cov)
	p.draws, p.independenceCount, p.acceptCount, p.walkCount = p.draws[:0], 0, 0, min(p.walkCount, 20)
	return acceptanceRate
}
