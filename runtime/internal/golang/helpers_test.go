package golang_test

import (
	"errors"

	"github.com/wellposed/wellposed/runtime"
)

func renderError(err error) string {
	var located *runtime.Error
	if errors.As(err, &located) {
		return located.Render()
	}
	return err.Error()
}
