package runtime_test

import (
	"flag"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/runtime"
)

var odeSystemCount = flag.Int("ode-systems", 40, "the number of random systems in TestForcedLinearSystemsMatchClosedForms")

// forcing is an input u(s), where s is the time since t0, and its convolution with an exponential.
type forcing struct {
	script, golang string // statements that set u from t and s
	events         string // the events argument, with %[1]v for the scale and %[2]v for the index of a forced state
	// convolve returns the integral from 0 to s of exp(-rate (s - r)) u(r) dr.
	convolve func(rate complex128, s float64) complex128
}

// convolveWindows sums the responses to the input exp(growth (r - start)) on count windows, period apart.
func convolveWindows(rate, growth complex128, s, first, width, period float64, count int) (sum complex128) {
	for k := 0; k < count && first+float64(k)*period < s; k++ {
		start := first + float64(k)*period
		from, to := max(start, 0), min(start+width, s)
		if to <= from {
			continue
		}
		z := (rate + growth) * complex(to-from, 0)
		factor := 1 - z/2 + z*z/6 - z*z*z/24 // (1 - exp(-z))/z
		if cmplx.Abs(z) > 1e-3 {
			factor = (1 - cmplx.Exp(-z)) / z
		}
		sum += cmplx.Exp(growth*complex(to-start, 0)-rate*complex(s-to, 0)) * complex(to-from, 0) * factor
	}
	return sum
}

func drawLogUniform(random *rand.Rand, lo, hi float64) float64 {
	return lo * math.Pow(hi/lo, random.Float64())
}

// drawForcing returns a forcing over the span, with up to 1,000 periods.
func drawForcing(random *rand.Rand, t0, span float64) forcing {
	period := span / drawLogUniform(random, 1, 1000)
	omega, width := 2*math.Pi/period, period*drawLogUniform(random, 1e-3, 0.9)
	makeWindows := func(first, width float64, count int) func(complex128, float64) complex128 {
		return func(rate complex128, s float64) complex128 {
			return convolveWindows(rate, 0, s, first, width, period, count)
		}
	}
	switch random.IntN(6) {
	case 0: // a square wave on the absolute clock
		return forcing{
			script:   fmt.Sprintf("u = mod(t, %v) < %v ? 1 : 0", period, width),
			golang:   fmt.Sprintf("u := 0.0; if math.Mod(t, %v) < %v { u = 1 }", period, width),
			convolve: makeWindows(-math.Mod(t0, period), width, math.MaxInt),
		}
	case 1: // a threshold on a sine
		level := 0.999 * random.Float64()
		return forcing{
			script:   fmt.Sprintf("u = sin(%v * s) > %v ? 1 : 0", omega, level),
			golang:   fmt.Sprintf("u := 0.0; if math.Sin(%v*s) > %v { u = 1 }", omega, level),
			convolve: makeWindows(math.Asin(level)/omega, 2*math.Acos(level)/omega, math.MaxInt),
		}
	case 2: // a rectified sine
		return forcing{
			script: fmt.Sprintf("u = max(0, sin(%v * s))", omega), golang: fmt.Sprintf("u := math.Max(0, math.Sin(%v*s))", omega),
			convolve: func(rate complex128, s float64) complex128 {
				convolve := func(omega float64) complex128 {
					return convolveWindows(rate, complex(0, omega), s, 0, period/2, period, math.MaxInt)
				}
				return (convolve(omega) - convolve(-omega)) / 2i
			},
		}
	case 3: // a Gaussian pulse, which is over before the first output time
		center, sd := span*(0.1+0.2*random.Float64()), span*drawLogUniform(random, 1e-6, 1e-3)
		return forcing{
			script: fmt.Sprintf("u = exp(-((s - %v) / %v)^2 / 2)", center, sd),
			golang: fmt.Sprintf("x := (s - %v) / %v; u := math.Exp(-x * x / 2)", center, sd),
			convolve: func(rate complex128, s float64) complex128 {
				return complex(sd*math.Sqrt(2*math.Pi), 0) * cmplx.Exp(rate*rate*complex(sd*sd/2, 0)-rate*complex(s-center, 0))
			},
		}
	}
	first, count := (t0+0.3*span*random.Float64())-t0, 1+random.IntN(1000)
	f := forcing{script: "u = 0", golang: "u := 0.0"}
	if random.IntN(2) == 0 {
		f.events = fmt.Sprintf("table(time=%v, amount=%v * %%[1]v, state=%%[2]v, duration=%[2]v, interval=%v, count=%v)", t0+first, width, period, count)
		f.convolve = makeWindows(first, width, count)
		return f
	}
	f.events = fmt.Sprintf("table(time=%v, amount=%%[1]v, state=%%[2]v, interval=%v, count=%v)", t0+first, period, count)
	f.convolve = func(rate complex128, s float64) (sum complex128) {
		for k := 0; k < count && first+float64(k)*period < s; k++ {
			sum += cmplx.Exp(-rate * complex(s-first-float64(k)*period, 0))
		}
		return sum
	}
	return f
}

// forcedSystem is a forced decay that feeds a second one, and a forced oscillator. Each state has its own scale.
type forcedSystem struct {
	forcing
	t0, tolerance         float64
	times                 []float64 // since t0
	firstRate, secondRate float64
	oscillatorRate        complex128
	scales                [4]float64
	initialValue          float64 // of the forced states, before scaling
}

func drawForcedSystem(random *rand.Rand) forcedSystem {
	span := drawLogUniform(random, 1, 1e5)
	s := forcedSystem{
		t0: []float64{0, 0, 1000.25, 1.7e9}[random.IntN(4)], tolerance: []float64{1e-6, 1e-8, 1e-8, 1e-10}[random.IntN(4)],
		firstRate: drawLogUniform(random, 0.1, 300) / span, initialValue: float64(random.IntN(2)),
		oscillatorRate: complex(drawLogUniform(random, 1e-3, 10)/span, drawLogUniform(random, 1, 1000)/span),
	}
	s.secondRate, s.forcing = s.firstRate*drawLogUniform(random, 2, 1e4), drawForcing(random, s.t0, span)
	if random.IntN(2) == 0 {
		s.secondRate = s.firstRate / drawLogUniform(random, 2, 10)
	}
	for i := range s.scales {
		s.scales[i] = drawLogUniform(random, 1e-20, 1e20)
	}
	for range 1 + random.IntN(4) {
		s.times = append(s.times, (s.t0+span*(0.5+random.Float64()/2))-s.t0)
	}
	return s
}

func (s forcedSystem) writeScript(inGo bool) string {
	c, damping, omega := s.scales, real(s.oscillatorRate), imag(s.oscillatorRate)
	rates := fmt.Sprintf("%v*u - %v*y[0], %v*y[0] - %v*y[1], %v*u - %v*y[2] + %v*y[3], -%v*y[2] - %v*y[3]",
		c[0], s.firstRate, c[1]/c[0], s.secondRate, c[2], damping, omega*c[2]/c[3], omega*c[3]/c[2], damping)
	definition := fmt.Sprintf("model f(y[4]; t) { s = t - %v; %s; return [%s] }", s.t0, s.script, rates)
	if inGo {
		definition = fmt.Sprintf("import \"math\"\nfunc f(y, d []float64) []float64 { t := d[0]; s := t - %v; _ = s; %s; return []float64{%s} }", s.t0, s.golang, rates)
	}
	var times []string
	for _, time := range s.times {
		times = append(times, fmt.Sprint(s.t0+time))
	}
	call := fmt.Sprintf("ode(f, [%v, 0, %v, 0], [%s], t0=%v, tol=%v", c[0]*s.initialValue, c[2]*s.initialValue, strings.Join(times, ", "), s.t0, s.tolerance)
	if s.events != "" {
		call += ", events=" + fmt.Sprintf(s.events, fmt.Sprintf("[%v, %v]", c[0], c[2]), "[0, 2]")
	}
	return definition + "\n" + call + ")"
}

// computeExact returns the unscaled states at a time since t0, and the size to which the error of each is relative. For
// the oscillator, whose states cross 0, that is the largest of its recent amplitudes.
func (s forcedSystem) computeExact(time float64) (states, sizes [4]float64) {
	respond := func(rate complex128, time float64) complex128 {
		return complex(s.initialValue, 0)*cmplx.Exp(-rate*complex(time, 0)) + s.convolve(rate, time)
	}
	first, second, phasor := real(respond(complex(s.firstRate, 0), time)), real(respond(complex(s.secondRate, 0), time)), respond(s.oscillatorRate, time)
	states = [4]float64{first, (first - second) / (s.secondRate - s.firstRate), real(phasor), imag(phasor)}
	amplitude := max(cmplx.Abs(phasor), cmplx.Abs(respond(s.oscillatorRate, 0.99*time)), cmplx.Abs(respond(s.oscillatorRate, 0.983*time)))
	return states, [4]float64{states[0], states[1], amplitude, amplitude}
}

// go test ./runtime -run ForcedLinear -v -ode-systems 10000 runs the full study.
func TestForcedLinearSystemsMatchClosedForms(t *testing.T) {
	var worstErrors []float64
	for seed := range *odeSystemCount {
		s := drawForcedSystem(rand.New(rand.NewPCG(uint64(seed), 13)))
		script := s.writeScript(seed%2 == 1)
		result, err := runtime.New(runtime.Options{Workers: 1}).Eval(t.Context(), script)
		if err != nil {
			t.Errorf("seed %d:\n%s\n%v", seed, script, err)
			continue
		}
		worst := 0.0
		for k, time := range s.times {
			expected, sizes := s.computeExact(time)
			for i, scale := range s.scales {
				difference := math.Abs(result.(*mat.Dense).At(k, i)/scale - expected[i])
				if worst = max(worst, difference/(s.tolerance*sizes[i]+1e-225)); !(worst <= 100) {
					t.Fatalf("seed %d:\n%s\nstate %d at time %d is off by %.3g times tol; expected %v", seed, script, i, k, worst, expected[i]*scale)
				}
			}
		}
		worstErrors = append(worstErrors, worst)
	}
	slices.Sort(worstErrors)
	t.Logf("%d solved; the error over tol has the median %.2g and the maximum %.2g", len(worstErrors), worstErrors[len(worstErrors)/2], worstErrors[len(worstErrors)-1])
}
