package dist

import "math"

// Z95 is the half-width of the central 95% interval of the standard normal distribution.
const Z95 = 1.959963984540054

// StudentQuantile975 returns the 97.5% quantile of Student's t distribution with dof degrees of freedom.
// A dof of 0 or +Inf denotes a known variance, and gives Z95.
func StudentQuantile975(dof float64) float64 {
	distribution, err := Student(dof, 0, 1)
	if err != nil || math.IsInf(dof, 1) {
		return Z95
	}
	return distribution.Quantile(0.975)
}
