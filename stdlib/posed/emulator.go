package posed

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

const refineEmulatorAdvice = "Give the emulator more runs: its own error, which counts as noise, decides the verdict."

// hasModelError reports whether the model has an approximation error, as an emulator does.
func (s *checker) hasModelError() bool {
	return s.problem.ModelErrorSD(s.linearization.Tangents[0].Observations[0]) > 0
}

// withoutModelError returns a checker whose noise excludes the model's approximation error, or nil if there is none.
func (s *checker) withoutModelError() (_ *checker, err error) {
	p := s.problem.WithoutModelError()
	if p == nil {
		return nil, nil
	}
	tangents := slices.Clone(s.linearization.Tangents)
	for i, tangent := range tangents {
		if tangents[i].W, err = p.NewWhitener(tangent.Unit, tangent.Values); err != nil {
			return nil, err
		}
	}
	linearization, err := information.New(s.pool, p, s.linearization.Mean, tangents)
	exact := s.withLinearization(linearization)
	exact.estimators, exact.verdictOnly = s.estimators, true
	return exact, err
}

func (f *Finding) getFinding() *Finding { return f }

// findingProvider is a result that embeds a Finding.
type findingProvider interface{ getFinding() *Finding }

func runEmulatorAwareCheck[R findingProvider](ctx context.Context, p *problem.Problem, o Options, check func(*checker) (R, error)) (R, error) {
	return runCheck(ctx, p, o, func(s *checker) (R, error) { return checkWithModelError(s, check) })
}

// checkWithModelError runs check, and makes the verdict Undecided if it fails only because an emulator's approximation
// error counts as noise: that failure is a property of the emulator, not of the design.
func checkWithModelError[R findingProvider](s *checker, check func(*checker) (R, error)) (R, error) {
	r, err := check(s)
	if err != nil || r.getFinding().Verdict == WellPosed {
		return r, err
	}
	exact, err := s.withoutModelError()
	if exact == nil || err != nil {
		return r, err
	}
	without, err := check(exact)
	if err != nil {
		return r, err
	}
	if f, other := r.getFinding(), without.getFinding().Verdict; other != IllPosed && other != f.Verdict {
		f.Verdict, f.emulatorLimited = Undecided, true
		f.addNotef("The margin counts the emulator's own error as noise, and without that error the problem is %s. Give the emulator more runs.", other)
	}
	return r, nil
}

// derivativeErrorFactor bounds the error of an emulator's derivative times one input sd, in units of its error sd.
const derivativeErrorFactor = 3

// checkFisherWithModelError also makes a WellPosed verdict Undecided if the emulator's error could have caused it. Unlike
// noise, that error is identical in repeated observations, and can add a derivative that the true model does not have.
func (s *checker) checkFisherWithModelError() (*FisherResult, error) {
	r, err := checkWithModelError(s, (*checker).checkFisher)
	if err != nil || r.Verdict != WellPosed || s.problem.WithoutModelError() == nil {
		return r, err
	}
	minMargin := r.Margin
	if r.Method == Exact && r.SE > 0 { // the emulator's error comes on top of the sampling error
		minMargin *= math.Exp(-studentQuantile*r.SE/r.Margin - logMarginBias)
	}
	isRobust := func(signal float64) bool { return minMargin*(1-derivativeErrorFactor/signal) > 1 }
	signal, input, err := s.computeWeakestSignal(s.linearization)
	if err == nil && !isRobust(signal) && !s.usesClosedForm() { // the derivative may be zero only at the mean
		var units []problem.Unit
		for _, tangent := range s.linearization.Tangents {
			units = append(units, tangent.Unit)
		}
		if secants, secantErr := linearize.AtMeanWithSecants(s.pool, s.problem, units, input); secantErr == nil {
			signal, _, err = s.computeWeakestSignal(secants)
		}
	}
	if err == nil && !isRobust(signal) {
		r.Verdict, r.emulatorLimited = Undecided, true
		r.addNotef("The weakest signal is only %s times the emulator's own error, so the margin may be of the emulator's making. Give it more runs.", report.FormatDigits(signal, 2))
	}
	return r, err
}

// computeWeakestSignal returns the least singular value of H diag(sd), in units of the model's error sd, as a root mean
// square over the observations. input is the index of the largest component of its right singular vector.
func (s *checker) computeWeakestSignal(jacobians *information.Linearization) (signal float64, input int, err error) {
	p := s.problem
	var rows []float64
	for _, tangent := range jacobians.Tangents {
		for i, observation := range tangent.Observations {
			row := make([]float64, len(p.Random))
			for a, j := range p.Random {
				row[a] = tangent.H.At(i, j) * p.SD[j]
			}
			if size := floats.Norm(row, 2); size > 0 {
				floats.Scale(1/max(p.ModelErrorSD(observation), 1e-9*size), row)
				rows = append(rows, row...)
			}
		}
	}
	count := len(rows) / len(p.Random)
	if count == 0 {
		return 0, p.Random[0], nil
	}
	_, values, right, err := linalg.SVD(s.pool, mat.NewDense(count, len(p.Random), rows))
	if err != nil {
		return 0, 0, err
	}
	last := min(count, len(p.Random)) - 1
	change := mat.Col(nil, last, right)
	input = slices.Index(change, slices.MaxFunc(change, func(a, b float64) int { return cmp.Compare(math.Abs(a), math.Abs(b)) }))
	return values[last] / math.Sqrt(float64(count)), p.Random[input], nil
}

// checkHadamardWithModelError is checkWithModelError for the conditioning.
func (s *checker) checkHadamardWithModelError(id *information.Identifiability) (*HadamardResult, error) {
	r, err := s.checkHadamard(id)
	if err != nil || r.Verdict == WellPosed {
		return r, err
	}
	exact, err := s.withoutModelError()
	if exact == nil || err != nil {
		return r, err
	}
	if id, err = exact.linearization.Identify(s.pool, s.problem.SD); err != nil {
		return nil, err
	}
	without, err := exact.checkHadamard(id)
	if err == nil && without.Verdict == WellPosed {
		r.Verdict, r.emulatorLimited = Undecided, true
	}
	return r, err
}
