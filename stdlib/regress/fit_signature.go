package regress

import "github.com/wellposed/wellposed/stdlib/model"

// ModelSignature returns the signature of the fitted model, by which new covariates are read.
func (f *Fitted) ModelSignature() model.Signature { return f.model.Signature() }
