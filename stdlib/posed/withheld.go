package posed

// WithVerdictWithheld returns a copy of r whose verdict is Undecided, because the problem that it judges is in doubt.
// reason is a clause. The advice for that problem is dropped.
func (r *Result) WithVerdictWithheld(reason string) *Result {
	withheld := *r
	withheld.Verdict, withheld.withheldReason, withheld.Advice, withheld.Remedies = Undecided, reason, []string{"Revise the model or the data first."}, nil
	return &withheld
}
