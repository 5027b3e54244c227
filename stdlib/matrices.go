package stdlib

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func matrixBuiltins() []*value.Builtin {
	return []*value.Builtin{
		declarePure("zeros(n, columns=)", "A vector of n zeros, or a matrix of them with n rows.", "zeros(2, 3)",
			func(c *value.Call) (any, error) { return newFilledArray(c, 0) }),
		declarePure("ones(n, columns=)", "A vector of n ones, or a matrix of them with n rows.", "ones(3)",
			func(c *value.Call) (any, error) { return newFilledArray(c, 1) }),
		declarePure("eye(n)", "The n x n identity matrix.", "eye(2)", func(c *value.Call) (*mat.Dense, error) {
			n := c.Count("n")
			c.Check("n", num.CheckSize(n, n))
			return linalg.Identity(n), nil
		}),
		declarePure("diag(x)", "The matrix that has the vector x on its diagonal, or the diagonal of the matrix x.", "diag([2, 3])", runDiag),
		declarePure("linspace(from, to, n)", "n evenly spaced numbers that include both ends.", "linspace(0, 1, 5)", runLinspace),
		declarePure("columns(vectors...)", "The matrix that has the vectors, or the columns of the matrices, side by side.",
			"x = [1, 2, 3]\ncolumns(ones(3), x, x^2)", runColumns),
		declarePure("concat(values...)", "One vector of all the numbers and vectors given.", "concat([1, 2], 3, 4..5)",
			func(c *value.Call) (value.Array, error) { return value.Concat(arrayArgs(c)...) }),
		declarePure("transpose(A)", "A matrix with its rows and columns exchanged.", "transpose([[1, 2], [3, 4]])",
			func(c *value.Call) (value.Array, error) {
				if a := c.Array("A"); a.Rank > 0 {
					return a.Transpose(), nil
				}
				return value.Array{}, c.Errorf("A", "A must be a matrix, not a number")
			}),
		declarePure("dot(factors...)", "The matrix product of two or more matrices and vectors. Of two vectors it is a number.",
			"dot([[1, 2], [3, 4]], [1, 1])", runDot),
		declarePure("times(A, B)", "The product element by element.", "times([[1, 2], [3, 4]], [[1, 0], [0, 1]])",
			func(c *value.Call) (any, error) {
				return value.Apply(tape.Mul, c.Array("A").Value(), c.Array("B").Value())
			}),
		declarePure("norm(x)", "The Euclidean norm of a vector, or the Frobenius norm of a matrix.", "norm([3, 4])", runNorm),
		declarePure("solve(A, b)", "The x for which dot(A, x) is b, a vector or a matrix. A must be square, and not singular to working precision.",
			"solve([[2, 1], [1, 3]], [3, 4])", runSolve),
		declarePure("inverse(A)", "The inverse of a square matrix.", "inverse([[1, 2], [3, 4]])", runInverse),
		declarePure("det(A)", "The determinant of a square matrix.", "det([[1, 2], [3, 4]])", runDet),
		declarePure("chol(A)", "The lower triangular L for which dot(L, transpose(L)) is the symmetric positive definite A.",
			"chol([[4, 2], [2, 10]])", runChol),
		declarePure("eigvals(A)", "The eigenvalues of a symmetric matrix, largest first.", "eigvals([[2, 1], [1, 2]])",
			func(c *value.Call) ([]float64, error) { return linalg.Eigenvalues(c.NewPool(), symmetricArg(c, "A")) }),
		declarePure("svdvals(A)", "The singular values, largest first.", "svdvals([[3, 0], [0, -4], [0, 0]])", computeSingularValues),
		declarePure("rank(A)", "The numerical rank: the number of singular values above the rounding error of the largest.", "rank([[1, 2], [2, 4]])",
			func(c *value.Call) (float64, error) {
				values, err := computeSingularValues(c)
				rows, cols := c.Matrix("A").Dims()
				return float64(linalg.NumericalRank(values, max(rows, cols))), err
			}),
		declarePure("cond(A)", "The condition number: the largest singular value over the least, and inf if that is 0.", "cond([[1, 1], [1, 1.01]])",
			func(c *value.Call) (float64, error) {
				values, err := computeSingularValues(c)
				if err != nil || values[len(values)-1] == 0 {
					return math.Inf(1), err
				}
				return values[0] / values[len(values)-1], nil
			}),
	}
}

func newFilledArray(c *value.Call, x float64) (any, error) {
	size := value.VectorOf(c.Integer("n", 0))
	if c.Has("columns") {
		size = value.Size{Rank: 2, Rows: c.Count("n"), Cols: c.Count("columns")}
	}
	c.Check("n", num.CheckSize(size.Rows, size.Cols))
	numbers := make([]float64, size.Len())
	if x != 0 {
		vec.Fill(numbers, x)
	}
	return value.Array{Size: size, Numbers: numbers}.Value(), nil
}

func runDiag(c *value.Call) (any, error) {
	a := c.Array("x")
	n := a.Rows
	if a.Len() == 0 {
		c.Reject("x", "x is empty")
	}
	if a.Rank == 2 {
		entries := make([]any, min(n, a.Cols))
		for i := range entries {
			entries[i] = a.Element(i*a.Cols + i)
		}
		return value.Bracket(entries)
	}
	c.Check("x", num.CheckSize(n, n))
	var square any = mat.NewDense(n, n, nil)
	for i := range n {
		var err error
		if square, err = value.Store(square, []any{float64(i), float64(i)}, a.Element(i), true); err != nil {
			return nil, err
		}
	}
	return square, nil
}

func runLinspace(c *value.Call) ([]float64, error) {
	from, to, n := c.Finite("from"), c.Finite("to"), c.Count("n")
	c.Check("n", num.CheckSize(n))
	values := make([]float64, n)
	for i := range values {
		values[i] = from + (to-from)*float64(i)/float64(max(n-1, 1))
	}
	if n > 1 {
		values[n-1] = to
	}
	return values, nil
}

// arrayArgs unpacks the variadic arguments as arrays.
func arrayArgs(c *value.Call) []value.Array {
	var arrays []value.Array
	for i, v := range c.VariadicArgs().Values {
		a, ok := value.ArrayOf(v)
		if !ok {
			c.RejectVariadic(i, "expected numbers, not %s", value.Kind(v))
		}
		arrays = append(arrays, a)
	}
	return arrays
}

func runColumns(c *value.Call) (value.Array, error) {
	arrays := arrayArgs(c)
	if len(arrays) == 0 {
		return value.Array{}, errors.New("vectors is empty; expected at least one vector")
	}
	rows := arrays[0].Rows
	for i, a := range arrays {
		if a.Rows != rows || rows == 0 {
			c.RejectVariadic(i, "cannot join %s to %s; expected equal, nonzero numbers of rows", value.Kind(a.Value()), value.Kind(c.VariadicArgs().Values[0]))
		}
		arrays[i] = a.Transpose()
	}
	result, err := value.Concat(arrays...)
	result.Size, result.IsBoolean = value.Size{Rank: 2, Rows: result.Len() / rows, Cols: rows}, false
	return result.Transpose(), err
}

func runDot(c *value.Call) (product value.Array, err error) {
	factors := arrayArgs(c)
	if len(factors) < 2 {
		return product, fmt.Errorf("got %d factors; expected at least 2", len(factors))
	}
	product = factors[0]
	for i, factor := range factors[1:] {
		if product, err = value.Dot(c.NewPool(), product, factor); err != nil {
			return product, c.VariadicErrorf(i+1, "%w", err)
		}
	}
	return product, nil
}

func runNorm(c *value.Call) (any, error) {
	a := c.Array("x")
	if a.Trace == nil {
		return floats.Norm(a.Numbers, 2), nil
	}
	squares, err := value.SumOfSquares(a)
	if err != nil {
		return nil, err
	}
	return value.Apply(tape.Sqrt, squares)
}

func squareArg(c *value.Call, name string) *mat.Dense {
	a := c.Matrix(name)
	if rows, cols := a.Dims(); rows != cols {
		c.Reject(name, "%s is %d x %d; it must be square", name, rows, cols)
	}
	return a
}

func symmetricArg(c *value.Call, name string) *mat.SymDense {
	a, err := num.Symmetrize(c.Matrix(name))
	c.Check(name, err)
	return a
}

func computeSingularValues(c *value.Call) ([]float64, error) {
	return linalg.SingularValues(c.NewPool(), c.Matrix("A"))
}

func runInverse(c *value.Call) (any, error) {
	if a, _ := value.ArrayOf(c.Any("A")); a.Trace != nil && isSquareMatrix(a) {
		identity, _ := value.ArrayOf(linalg.Identity(a.Rows))
		if inverse, ok := recordSolve(a, identity); ok {
			return inverse.Value(), a.Trace.Err()
		}
	}
	a := squareArg(c, "A")
	return linalg.Solve(c.NewPool(), a, linalg.Identity(a.RawMatrix().Rows))
}

func runDet(c *value.Call) (any, error) {
	if a, _ := value.ArrayOf(c.Any("A")); a.Trace != nil && isSquareMatrix(a) && a.Trace.CanRecordElimination(a.Rows, 0) {
		return a.Trace.Symbol(a.Trace.Determinant(splitNodeRows(a, a.Trace)), false), a.Trace.Err()
	}
	return linalg.Det(c.NewPool(), squareArg(c, "A"))
}

func runChol(c *value.Call) (any, error) {
	a, _ := value.ArrayOf(c.Any("A"))
	if lower, ok := recordCholesky(a, a.Trace); ok {
		return value.Array{Size: a.Size, Trace: a.Trace, Nodes: slices.Concat(lower...)}.Value(), a.Trace.Err()
	}
	return linalg.Cholesky(c.NewPool(), symmetricArg(c, "A"))
}

func runSolve(c *value.Call) (value.Array, error) {
	if a, _ := value.ArrayOf(c.Any("A")); a.Trace != nil {
		if x, ok := recordSolve(a, c.Array("b")); ok {
			return x, a.Trace.Err()
		}
	}
	a, b := squareArg(c, "A"), c.Array("b")
	if b.Trace != nil { // linear in b, so it stays on the tape
		inverse, err := linalg.Solve(c.NewPool(), a, linalg.Identity(a.RawMatrix().Rows))
		if err != nil {
			return b, err
		}
		left, _ := value.ArrayOf(inverse)
		return value.Dot(c.NewPool(), left, b)
	}
	if n := a.RawMatrix().Rows; b.Rows != n || b.Rank == 0 {
		c.Reject("b", "A is %d x %d, but b is %s", n, n, value.Kind(c.Any("b")))
	}
	c.Check("b", num.CheckFinite(b.Dense()))
	x, err := linalg.Solve(c.NewPool(), a, b.Dense())
	if err != nil {
		return b, err
	}
	solution, _ := value.ArrayOf(x)
	solution.Size = b.Size
	return solution, nil
}
