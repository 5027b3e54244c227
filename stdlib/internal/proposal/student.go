package proposal

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// Student is the multivariate Student t distribution with a whole number of degrees of freedom. It is immutable.
type Student struct {
	center      []float64
	factor      Factor
	dof         int
	logConstant float64
}

// NewStudent returns the distribution with location center and scale matrix factor factor'. It keeps both arguments.
func NewStudent(center []float64, factor Factor, dof int) Student {
	p, nu := float64(len(center)), float64(dof)
	numerator, _ := math.Lgamma((nu + p) / 2)
	denominator, _ := math.Lgamma(nu / 2)
	return Student{center, factor, dof, numerator - denominator - p/2*math.Log(nu*math.Pi) - factor.LogDet()}
}

// NormalCount returns the number of standard normal variates that Draw consumes: the dimension plus dof.
func (s *Student) NormalCount() int { return len(s.center) + s.dof }

// Draw sets dst to the variate that NormalCount independent standard normals determine, with its distance from the
// center multiplied by inflation. The last dof normals form the chi-square variate.
func (s *Student) Draw(dst, normals []float64, inflation float64) {
	radial := normals[len(s.center):s.NormalCount()]
	s.factor.Unwhiten(dst, s.center, inflation*math.Sqrt(float64(s.dof)/vec.RowDot(radial, radial)), normals)
}

// LogPDF returns the normalized log density at x. It overwrites scratch, which has the length of x.
func (s *Student) LogPDF(x, scratch []float64) float64 {
	squaredDistance := s.factor.Whiten(scratch, x, s.center)
	return s.logConstant - float64(s.dof+len(x))/2*math.Log(1+squaredDistance/float64(s.dof))
}
