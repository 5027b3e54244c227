// Package linalg holds dense matrix products and factorizations.
//
// gonum panics on a shape mismatch and can hang on an infinite entry, so every factorization validates its input and
// returns an error. Only functions named InPlace modify their arguments. Functions that take a parallel.Pool split
// large jobs across it, with a result that does not depend on the worker count.
package linalg
