package stdlib

import (
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/ode"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func odeBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "ode(f, y0, times, args=, t0=0, tol=1e-8, atol=, max_step=, events=)",
			Doc: "Solves y' = f(y; t, args...) from y(t0) = y0, and gives a row of states for each time, or a vector for one " +
				"time. It changes to an implicit method if the problem is stiff. tol is the relative accuracy of each state, and " +
				"atol, a number or one for each state, an absolute error that is also allowed. max_step limits the step size. " +
				"events is a table of doses with the columns time, amount and state (an index), and optionally duration, " +
				"interval and count. Inside a model the derivatives are exact, and a solution that cannot meet tol fails that " +
				"evaluation only.",
			Example: "model decay(y[1]; t, k) = -k * y[0]\n" +
				"ode(decay, [0], [6, 18], args=[0.1], events=table(time=[0, 12], amount=10, state=0))",
			Pure: true,
		}, solveODE),
	}
}

func solveODE(c *value.Call) (value.Array, error) {
	y0, args, times, t0 := c.Array("y0"), unpackEquationArgs(c), c.Array("times"), c.Array("t0")
	if y0.Rank == 2 || args.Rank == 2 || times.Rank == 2 || t0.Rank != 0 || y0.Len() == 0 {
		return value.Array{}, errors.New("y0, times and args must be vectors or numbers, and t0 a number")
	}
	c.Check("times", num.CheckSize(times.Len(), y0.Len()))
	f := c.Model("f", value.UseAt(getTypicalValues(y0), append([]float64{0}, getTypicalValues(args)...)))
	if s := f.Signature(); len(s.Covariates) > 0 && len(s.Inputs) != y0.Len() {
		c.Reject("y0", "y0 has %s, but %s has %s", report.FormatCount(y0.Len(), "value"), s.Name, report.FormatCount(len(s.Inputs), "state"))
	} else if expected := len(s.Covariates) - 1; expected >= 0 && expected != args.Len() {
		c.Reject("args", "args has %s, but %s takes %d after the time", report.FormatCount(args.Len(), "value"), s.Name, expected)
	}
	options := ode.Options{
		TimeCount: times.Len(), Tolerance: c.Positive("tol"), AbsoluteTolerances: c.Vector("atol"), MaxStep: c.Positive("max_step"),
		StartsAtZero: getTypicalValues(t0)[0] == 0,
	}
	if c.Has("atol") && len(options.AbsoluteTolerances) == 0 {
		c.Reject("atol", "atol is empty; expected a number, or one for each state")
	} else if len(options.AbsoluteTolerances) == 1 {
		options.AbsoluteTolerances = slices.Repeat(options.AbsoluteTolerances, y0.Len())
	}
	var eventOperands value.Array
	options.Events, eventOperands = compileEvents(c, readEvents(c))
	operands, err := value.Concat(y0, encodeTextArgs(c, args, f.Signature()), times, t0, eventOperands)
	if err != nil {
		return operands, err
	}
	operands, options.Inputs = operands.PartitionInputs()
	solution, err := ode.New(f, options)
	if err != nil {
		return operands, err
	}
	states, err := value.RunModel(c.Env, solution, operands)
	if times.Rank == 1 {
		states.Size = value.Size{Rank: 2, Rows: times.Len(), Cols: y0.Len()}
	}
	return states, err
}

// getTypicalValues returns an array's numbers, with 1 for each symbol.
func getTypicalValues(a value.Array) []float64 {
	values := make([]float64, a.Len())
	for i := range values {
		x, isNumber := a.Element(i).(float64)
		if values[i] = x; !isNumber {
			values[i] = 1
		}
	}
	return values
}

// readEvents returns the columns of the events argument by name, or nil if it is not given.
func readEvents(c *value.Call) map[string]value.Array {
	if !c.Has("events") {
		return nil
	}
	events, columns := value.Unpad(c.Any("events")), map[string]value.Array{}
	names, isTable := value.ColumnNames(events)
	if !isTable {
		c.RejectKind("events", "a table")
	}
	for _, name := range names {
		if !slices.Contains(ode.EventColumns(), name) {
			c.Reject("events", "events has a column %s%s", name, report.SuggestOrList(name, ode.EventColumns()))
		}
		column, err := value.Field(events, name)
		if t, isNumeric := events.(*table.Table); isNumeric {
			column, err = t.Numbers(name)
		}
		c.Check("events", err)
		var ok bool
		if columns[name], ok = value.ArrayOf(column); !ok {
			c.Reject("events", "column %q holds text, not numbers", name)
		}
	}
	if rows, isPadded := c.Any("events").(*value.Subset); isPadded { // a count of 0 disables each absent row
		counts := *rows
		if counts.Padded = slices.Repeat([]float64{math.Inf(1)}, len(rows.IsPresent)); slices.Contains(names, "count") {
			counts.Padded = columns["count"].Value()
		}
		columns["count"], _ = counts.Fill(0)
	}
	return columns
}

// compileEvents returns the program that computes the event table, and the operands that it takes. The program is nil if
// there are no events.
func compileEvents(c *value.Call, columns map[string]value.Array) (*tape.Program, value.Array) {
	if columns == nil {
		return nil, value.Array{}
	}
	// A row with an interval and no count repeats until the last output time.
	defaults, rowCount := map[string]float64{"duration": 0, "interval": 0, "count": math.Inf(1)}, columns["time"].Len()
	var parts []value.Array
	for _, name := range ode.EventColumns() {
		column, isGiven := columns[name]
		if fallback, isOptional := defaults[name]; !isGiven && isOptional {
			column = value.Array{Size: value.VectorOf(rowCount), Numbers: slices.Repeat([]float64{fallback}, rowCount)}
		} else if !isGiven {
			c.Reject("events", "events has no column %s; expected time, amount and state", name)
		}
		parts = append(parts, column)
	}
	all, err := value.Concat(parts...)
	if c.Check("events", err); rowCount == 0 {
		return nil, value.Array{}
	}
	trace := all.Trace
	if trace == nil {
		trace = value.NewTrace(0, 0)
	}
	program, x, d, err := trace.Extract("events", all.ToNodes(trace))
	if c.Check("events", err); len(x)+len(d) == 0 {
		return program, value.Array{}
	}
	return program, value.Array{Size: value.VectorOf(len(x) + len(d)), Nodes: slices.Concat(x, d), Trace: trace}
}
