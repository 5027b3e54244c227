package runtime_test

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/runtime"
)

// stiffProblem is a problem of the Test Set for IVP Solvers (University of Bari), with its published solution.
type stiffProblem struct {
	name, definition, call string
	expected               []float64
}

func listStiffProblems() []stiffProblem {
	return []stiffProblem{
		{"ROBER", "model f(y[3]; t) = [1e4*y[1]*y[2] - 0.04*y[0], 0.04*y[0] - 1e4*y[1]*y[2] - 3e7*y[1]^2, 3e7*y[1]^2]",
			"ode(f, [1, 0, 0], 1e11)", []float64{0.2083340149701255e-7, 0.8333360770334713e-13, 0.9999999791665050}},
		{"VDPOL", "model f(y[2]; t) = [y[1], 1000*(1 - y[0]^2)*y[1] - y[0]]",
			"ode(f, [2, 0], 2000)", []float64{1.706167732170469, -0.8928097010248125e-3}},
		{"OREGO", "model f(y[3]; t) = [77.27*(y[1] + y[0]*(1 - 8.375e-6*y[0] - y[1])), (y[2] - (1 + y[0])*y[1]) / 77.27, 0.161*(y[0] - y[2])]",
			"ode(f, [1, 2, 3], 360)", []float64{1.000814870318523, 1228.178521549917, 132.0554942846706}},
		{"HIRES", `model f(y[8]; t) {
			r = 280*y[5]*y[7]
			return [-1.71*y[0] + 0.43*y[1] + 8.32*y[2] + 0.0007, 1.71*y[0] - 8.75*y[1], -10.03*y[2] + 0.43*y[3] + 0.035*y[4],
				8.32*y[1] + 1.71*y[2] - 1.12*y[3], -1.745*y[4] + 0.43*y[5] + 0.43*y[6],
				0.69*y[3] + 1.71*y[4] - 0.43*y[5] + 0.69*y[6] - r, r - 1.81*y[6], 1.81*y[6] - r]
		}`, "ode(f, [1, 0, 0, 0, 0, 0, 0, 0.0057], 321.8122)", []float64{
			0.7371312573325668e-3, 0.1442485726316185e-3, 0.5888729740967575e-4, 0.1175651343283149e-2,
			0.2386356198831331e-2, 0.6238968252742796e-2, 0.2849998395185769e-2, 0.2850001604814231e-2,
		}},
		{"POLLU", `model f(y[20]; t) {
			r = [0, 0.35*y[0], 26.6*y[1]*y[3], 12300*y[4]*y[1], 8.6e-4*y[6], 8.2e-4*y[6], 15000*y[6]*y[5], 1.3e-4*y[8], 24000*y[8]*y[5],
				16500*y[10]*y[1], 9000*y[10]*y[0], 0.022*y[12], 12000*y[9]*y[1], 1.88*y[13], 16300*y[0]*y[5], 4.8e6*y[2], 3.5e-4*y[3],
				0.0175*y[3], 1e8*y[15], 4.44e11*y[15], 1240*y[16]*y[5], 2.1*y[18], 5.78*y[18], 0.0474*y[0]*y[3], 1780*y[18]*y[0], 3.12*y[19]]
			return [r[2] + r[3] + r[9] + r[11] + r[12] + r[22] + r[25] - r[1] - r[10] - r[14] - r[23] - r[24],
				r[1] + r[21] - r[2] - r[3] - r[9] - r[12], r[1] + r[17] + r[19] + r[22] - r[15], r[15] - r[2] - r[16] - r[17] - r[23],
				2*r[4] + r[6] + r[7] + r[13] + r[20] - r[3], r[3] + 2*r[18] - r[6] - r[8] - r[14] - r[20], r[13] - r[4] - r[5] - r[6],
				r[4] + r[5] + r[6] + r[7], -r[7] - r[8], r[7] + r[9] - r[12], r[8] + r[11] - r[9] - r[10], r[9], r[10] - r[11], r[12] - r[13],
				r[14], r[16] - r[18] - r[19], -r[20], r[20], r[23] + r[25] - r[21] - r[22] - r[24], r[24] - r[25]]
		}`, "ode(f, [0, 0.2, 0, 0.04, 0, 0, 0.1, 0.3, 0.01, 0, 0, 0, 0, 0, 0, 0, 0.007, 0, 0, 0], 60)", []float64{
			0.5646255480022769e-1, 0.1342484130422339, 0.4139734331099427e-8, 0.5523140207484359e-2, 0.2018977262302196e-6,
			0.1464541863493966e-6, 0.7784249118997964e-1, 0.3245075353396018, 0.7494013383880406e-2, 0.1622293157301561e-7,
			0.1135863833257075e-7, 0.2230505975721359e-2, 0.2087162882798630e-3, 0.1396921016840158e-4, 0.8964884856898295e-2,
			0.4352846369330103e-17, 0.6899219696263405e-2, 0.1007803037365946e-3, 0.1772146513969984e-5, 0.5682943292316392e-4,
		}},
	}
}

func TestStiffProblemsMatchPublishedValues(t *testing.T) {
	for _, p := range listStiffProblems() {
		t.Run(p.name, func(t *testing.T) {
			worst := 0.0
			for i, actual := range mustEval(t, runtime.New(runtime.Options{}), p.definition+"\n"+p.call).([]float64) {
				worst = max(worst, math.Abs(actual/p.expected[i]-1))
			}
			if t.Logf("the largest relative error is %.1e", worst); !(worst <= 30e-8) {
				t.Error("expected at most 30 times tol")
			}
		})
	}
}

func BenchmarkStiffProblems(b *testing.B) {
	for _, p := range listStiffProblems() {
		b.Run(p.name, func(b *testing.B) {
			in := runtime.New(runtime.Options{})
			for script := p.definition + "\nmodel g(unused) = " + p.call + "\ng(0)"; b.Loop(); script = "g(0)" {
				if _, err := in.Eval(b.Context(), script); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
