package model

import (
	"fmt"
	"math"
	"sync"
)

// The range of the codes of labels. It is far from the numbers that a user would give, so that a number passed for a
// text covariate is detected.
const (
	FirstLabelCode = -(1 << 40)
	LastLabelCode  = FirstLabelCode + 1<<32
)

// TextCoding says which covariates of a model are text, and assigns their labels the numbers that stand for them in a
// Block. A label keeps its code once it has one. It is safe for concurrent use.
type TextCoding struct {
	// Covariates is the set of the text covariates' names. It must not change once a model has the coding.
	Covariates map[string]bool

	mutex  sync.RWMutex
	codes  map[string]float64
	labels []string
}

// IsText reports whether the named covariate is text. A nil coding has no text covariates.
func (c *TextCoding) IsText(covariate string) bool { return c != nil && c.Covariates[covariate] }

// Encode returns the code of each label.
func (c *TextCoding) Encode(labels ...string) []float64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.codes == nil {
		c.codes = map[string]float64{}
	}
	codes := make([]float64, len(labels))
	for i, label := range labels {
		if _, exists := c.codes[label]; !exists {
			c.codes[label], c.labels = FirstLabelCode+float64(len(c.labels)), append(c.labels, label)
		}
		codes[i] = c.codes[label]
	}
	return codes
}

// Decode returns the label of a code, and whether it has one.
func (c *TextCoding) Decode(code float64) (string, bool) {
	if c == nil {
		return "", false
	}
	c.mutex.RLock()
	defer c.mutex.RUnlock()
	index := code - FirstLabelCode
	if !(index >= 0 && index < float64(len(c.labels)) && index == math.Trunc(index)) {
		return "", false
	}
	return c.labels[int(index)], true
}

// NewNotTextError returns the error for a number that is given as the text covariate name.
func NewNotTextError(name string) error {
	return fmt.Errorf("the model uses the covariate %s as text, but it was given a number; give a table with a column of labels", name)
}
