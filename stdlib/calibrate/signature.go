package calibrate

import "github.com/wellposed/wellposed/stdlib/model"

// ModelSignature returns the signature of the simulator, by which new covariates are read.
func (r *Result) ModelSignature() model.Signature { return r.calibrator.simulator.Signature() }
