package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

// PointFunc evaluates a model at one point and fills y. An error fails only that evaluation, unless it is Fatal.
type PointFunc func(ctx context.Context, x, d, y []float64) error

// Func returns a black box that calls f for each point, from several goroutines at once.
func Func(signature Signature, reason string, f PointFunc) Model {
	return BlackBox(signature, Traits{BlackBox: reason}, func() Runner { return PointRunner(signature.Name, f) })
}

// PointRunner calls f on each point of a block in order. A panic in f becomes an error that aborts the call.
func PointRunner(name string, f PointFunc) Runner { return &pointRunner{name: name, f: f} }

// Fatal marks an error of a PointFunc as one that aborts the whole call.
func Fatal(err error) error { return fatalError{err} }

// NewOutputCountError is the Fatal error for an evaluation that returned the wrong number of outputs.
func NewOutputCountError(name string, actual, expected int) error {
	return Fatal(fmt.Errorf("%s returned %d outputs; expected %d, as in its other evaluations", name, actual, expected))
}

// IsFatal reports whether err has been marked by Fatal.
func IsFatal(err error) bool { return errors.As(err, new(fatalError)) }

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

type pointRunner struct {
	name    string
	f       PointFunc
	x, d, y []float64
	causes  map[int]error
}

func (r *pointRunner) Eval(ctx context.Context, x, d, y Block) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s panicked: %v", r.name, cause)
		}
	}()
	CountOperations(ctx, OpaqueCost*len(y[0]))
	r.causes, r.y = nil, slices.Grow(r.y[:0], len(y))[:len(y)]
	for i := range y[0] {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.x, r.d = x.Point(r.x[:0], i), d.Point(r.d[:0], i)
		if err := r.f(ctx, r.x, r.d, r.y); err != nil {
			if ctx.Err() != nil || IsFatal(err) {
				return err
			}
			r.recordFailure(i, err)
		}
		for k, column := range y {
			column[i] = r.y[k]
		}
	}
	return nil
}

func (r *pointRunner) recordFailure(i int, cause error) {
	if r.causes == nil {
		r.causes = map[int]error{}
	}
	r.causes[i] = cause
	for k := range r.y {
		r.y[k] = math.NaN()
	}
}

func (r *pointRunner) Cause(i int) error { return r.causes[i] }
