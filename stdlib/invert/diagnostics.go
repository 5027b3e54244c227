package invert

import (
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/adequacy"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Diagnostics tests a fit against its observations. Under a constraint it is that of the unconstrained fit.
type Diagnostics struct {
	// MarginalResiduals has a row for each data row: each observation's error of prediction from the earlier ones of its
	// group, with X integrated out. If the model is right they are independent and standard normal. It is nil if the
	// tests could not be run.
	MarginalResiduals *mat.Dense `json:"marginal_residuals"`
	// Outliers lists the rows that have an outlying observation. A correct model has any with a probability below 1%.
	Outliers []int `json:"outliers"`
	// FitRejected is true if the observations contradict the fit, at a level of 0.1%. The verdict is then undecided.
	FitRejected bool `json:"fit_rejected"`

	rejections []adequacy.Rejection
	// typical has the model's value at the mean of the latent Gaussians, like Fitted.
	typical *mat.Dense
	// diagnosisError is the reason why MarginalResiduals is nil.
	diagnosisError error
}

// addDiagnostics tests the fit. A failure to do so does not invalidate the estimate.
func (est *estimator) addDiagnostics(r *Result, units *effects) error {
	r.Outliers = []int{}
	fitted, err := r.Problem(est.ctx())
	var diagnosis *adequacy.Diagnosis
	if err == nil {
		options := adequacy.Options{Settings: r.opts.Settings, Parameterized: est.buildWorkingProblem(r.theta, fitted), Effects: est.toWorkingBasis(units.mean)}
		options.Seed = options.Seed.Split(7)
		diagnosis, err = adequacy.Diagnose(est.ctx(), fitted, options)
	}
	if r.diagnosisError = err; err == nil {
		r.MarginalResiduals, r.Outliers = diagnosis.Residuals, append(r.Outliers, diagnosis.Outliers...)
		r.setRejections(diagnosis.Rejections)
		r.typical = diagnosis.Predicted
	}
	return est.ctx().Err()
}

// setRejections sets FitRejected, and withholds the verdict of a rejected fit.
func (r *Result) setRejections(rejections []adequacy.Rejection) {
	if r.rejections, r.FitRejected = rejections, len(rejections) > 0; r.FitRejected && r.Check != nil {
		r.Check = r.Check.WithVerdictWithheld("the observations contradict the fitted model, since " + rejections[0].Evidence)
	}
}

// adoptDiagnostics gives a constrained fit the diagnostics of the unconstrained one. A constraint is an assumption, whose
// conflict with the data the report states separately.
func (r *Result) adoptDiagnostics() {
	r.Diagnostics = r.Free.Diagnostics
	r.setRejections(r.rejections)
}

// buildWorkingProblem returns the estimator's own parameterization at theta, with the noise of fitted. Unlike fitted, it
// holds a singular or nearly singular covariance exactly.
func (est *estimator) buildWorkingProblem(theta *parameters, fitted *problem.Problem) *problem.Problem {
	working := *est.Problem
	working.Latent, working.Covariates, working.Mean = est.g, est.d, slices.Clone(theta.means())
	if working.ObservationModels = fitted.ObservationModels; est.r > 0 {
		working.Factor = mat.NewDense(est.r, est.r, nil)
	}
	for a, i := range est.Random {
		working.Factor.SetRow(a, theta.factorRow(i))
	}
	return &working
}

// toWorkingBasis converts points, which have a column for each element of the problem's u, to the estimator's basis.
func (est *estimator) toWorkingBasis(points model.Block) model.Block {
	if est.basis == nil {
		return points
	}
	converted, point := model.NewBlock(est.p, len(points[0])), make([]float64, 0, est.p)
	for unit := range points[0] {
		point = points.Point(point[:0], unit)
		linalg.ForwardSubstituteInPlace(est.basis, point)
		for j, x := range point {
			converted[j][unit] = x
		}
	}
	return converted
}

// addDiagnosis puts a rejection at the head of the report, and otherwise notes any outliers. A fit that has not converged
// keeps its own headline, since that may be the cause.
func (r *Result) addDiagnosis(out *report.Report) *report.Report {
	const maxFindings = 3
	switch {
	case r.diagnosisError != nil:
		out.AddParagraphf("The fit could not be tested against the observations: %v.", r.diagnosisError)
	case !r.FitRejected && len(r.Outliers) > 0:
		out.AddParagraphf("The field outliers has %s: check those observations.", adequacy.DescribeRows(r.Outliers))
	case r.FitRejected && r.Converged:
		rejected := report.New(report.Bad, "The observations reject this fit: %s.", r.rejections[0].Evidence)
		rejected.AddParagraphf("The likely cause is %s.", r.rejections[0].Cause)
		var findings []string
		for _, rejection := range r.rejections[1:min(len(r.rejections), 1+maxFindings)] {
			findings = append(findings, rejection.Evidence)
		}
		if findings != nil {
			rejected.AddParagraphf("Also, %s.", strings.Join(findings, "; "))
		}
		rejected.AddParagraphf("%s Its intervals assume a model that the data contradict.", out.Title)
		rejected.Add(out.Blocks...)
		return rejected
	}
	return out
}
