package eval

import (
	"errors"
	"slices"
	"strconv"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Model compiles the model to a tape, to a tape for each value of some covariates or, if its body cannot be traced, to a
// black box.
func (m *Model) Model(env *value.Env, use value.Use) (model.Model, error) {
	// A column of labels is passed as text if the body accepts that. Otherwise reading it gives the better error.
	if textColumns := m.findTextColumns(use.Data); len(textColumns) > 0 {
		if compiled, err := m.compile(env, use, textColumns); err == nil {
			return compiled, nil
		}
	}
	return m.compile(env, use, map[string]bool{})
}

// findTextColumns returns the set of the covariates whose columns in data cannot be read as numbers.
func (m *Model) findTextColumns(data *table.Table) map[string]bool {
	names := map[string]bool{}
	for _, p := range m.parameters[m.inputCount:] {
		if column, err := data.Column(p.name.Text()); err == nil && p.length == nil {
			if _, err := column.AsNumbers(); err != nil {
				names[p.name.Text()] = true
			}
		}
	}
	return names
}

// layout is a model with the sizes and the types of its parameters.
type layout struct {
	*Model
	signature model.Signature
	sizes     []value.Size
}

// compile is Model for the given text covariates, to which it adds those that the body compares with text.
func (m *Model) compile(env *value.Env, use value.Use, textCovariates map[string]bool) (model.Model, error) {
	versions, cacheable := m.currentVersions()
	for i, name := range m.parameterNames() {
		if textCovariates[name] {
			versions = append(versions, -1, i)
		}
	}
	if cacheable && m.compiled != nil && slices.Equal(versions, m.versions) {
		return m.compiled, nil
	}
	_, sizes, err := m.prepareCall(env)
	if err != nil {
		return nil, err
	}
	l := layout{m, m.buildSignature(sizes), sizes}
	l.signature.Text = &model.TextCoding{Covariates: textCovariates}
	program, trace, err := l.traceBody(env, nil, nil)
	for err != nil && trace != nil && trace.CovariateUsedAsText >= 0 {
		name := l.signature.Covariates[trace.CovariateUsedAsText]
		if _, isScalar := m.locals[name]; !isScalar {
			return nil, err
		}
		textCovariates[name] = true
		program, trace, err = l.traceBody(env, nil, nil)
	}
	if err == nil {
		if cacheable {
			m.compiled, m.versions = program, versions
		}
		return program, nil
	}
	if !mayNeedValues(err, trace) {
		return nil, err
	}
	samples := l.sampleCovariates(use)
	if len(l.signature.Covariates) > 0 {
		if specialized, err := l.specialize(env, samples); err != nil {
			return nil, err
		} else if specialized != nil {
			return specialized, nil
		}
	}
	return l.newBlackBox(env, valuesOrOnes(use.X, len(l.signature.Inputs)), samples[0], err)
}

// mayNeedValues reports whether the error of a trace may disappear if symbols are replaced by their values.
func mayNeedValues(err error, trace *value.Trace) bool {
	return errors.Is(err, value.ErrSymbolic) || err != nil && trace != nil && trace.HasSymbolicCollections && !isFatal(err) && !errors.Is(err, tape.ErrTooLong)
}

// traceBody runs the body on symbols, except that each covariate parameter in isFixed has its value in d.
func (l layout) traceBody(env *value.Env, isFixed []bool, d []float64) (*tape.Program, *value.Trace, error) {
	f, err := l.newFrame(env)
	if err != nil {
		return nil, nil, err
	}
	signature := l.signature
	trace := value.NewTrace(len(signature.Inputs), len(signature.Covariates))
	trace.Text, f.env.Tracing = signature.Text, true
	arguments := splitValues(value.Array{Nodes: append(trace.Inputs(), trace.Covariates()...), Trace: trace}, l.sizes)
	var values []any
	if isFixed != nil {
		if values, err = l.decodeArguments(make([]float64, len(signature.Inputs)), d); err != nil {
			return nil, nil, err
		}
	}
	for i, name := range l.parameterNames() {
		if isFixed != nil && isFixed[i] {
			arguments[i] = values[i]
		} else if signature.Text.IsText(name) {
			arguments[i] = trace.NewTextCovariate(name, arguments[i].(*value.Symbol).Node)
		}
	}
	results, err := l.runBody(f, arguments)
	if err != nil {
		return nil, trace, err
	}
	for i, result := range results {
		results[i] = value.UnwrapSingleRow(result)
	}
	outputs, err := flattenValues(results)
	if err == nil && outputs.Len() == 0 {
		err = errors.New("the model returns no numbers")
	}
	if err != nil {
		return nil, trace, attachSpan(l.name, err)
	}
	if signature.Outputs = l.outputNames(results); len(signature.Text.Covariates) == 0 {
		signature.Text = nil
	}
	program, err := trace.Compile(signature, outputs.ToNodes(trace))
	if err == nil && trace.HasLoops && program.HasDeepDecisions() { // an unrolled iteration, such as bisection
		program, err = program.WithStepCheck()
	}
	return program, trace, attachSpan(l.name, err)
}

// decodeArguments returns the script value of each parameter at the inputs x and the covariates d.
func (l layout) decodeArguments(x, d []float64) ([]any, error) {
	values := splitValues(value.Array{Numbers: slices.Concat(x, d)}, l.sizes)
	for i := l.inputCount; i < len(values) && len(l.signature.Text.Covariates) > 0; i++ {
		if name := l.parameters[i].name.Text(); l.signature.Text.IsText(name) {
			var isCode bool
			if values[i], isCode = l.signature.Text.Decode(values[i].(float64)); !isCode {
				return nil, model.NewNotTextError(name)
			}
		}
	}
	return values, nil
}

// sampleCovariates returns typical values of the covariates: the first, middle and last rows of the data if it has them.
func (l layout) sampleCovariates(use value.Use) [][]float64 {
	names, rowCount := l.signature.Covariates, use.Data.Len()
	if block, err := problem.ReadCovariates(l.signature, use.Data); err == nil && rowCount > 0 {
		return [][]float64{block.Point(nil, 0), block.Point(nil, rowCount/2), block.Point(nil, rowCount-1)}
	}
	d := slices.Clone(valuesOrOnes(use.D, len(names)))
	for j, name := range names {
		if l.signature.Text.IsText(name) {
			d[j] = l.signature.Text.Encode("")[0]
		} else if index := slices.IndexFunc(use.Covariates, func(available string) bool { return table.Fold(available) == table.Fold(name) }); index >= 0 {
			d[j] = use.D[index]
		}
	}
	return [][]float64{d}
}

// currentVersions returns the IDs and versions of the model's reachable variables, as the key of the tape cache. The
// tape is not cacheable if they may include Go code, which reads variables of its own.
func (m *Model) currentVersions() (versions []int, cacheable bool) {
	if m.scope.frozen {
		return nil, false
	}
	for _, id := range m.scope.findReachable(m.definition) {
		c := &m.scope.cells[id]
		switch c.value.(type) {
		case *Model, *Function, *value.Builtin:
		case value.Callable, value.List:
			return nil, false
		}
		versions = append(versions, id, c.version)
	}
	return versions, true
}

func (m *Model) buildSignature(sizes []value.Size) model.Signature {
	s := model.Signature{Name: m.name.Text()}
	for i, name := range m.parameterNames() {
		names := []string{name}
		if sizes[i].Rank > 0 {
			names = model.ElementNames(name, sizes[i].Len())
		}
		if i < m.inputCount {
			s.Inputs = append(s.Inputs, names...)
		} else {
			s.Covariates = append(s.Covariates, names...)
		}
	}
	return s
}

// outputNames names each output after the variable that is returned, or else by its position.
func (m *Model) outputNames(results []any) (names []string) {
	for i, result := range results {
		a, _ := value.ArrayOf(result)
		switch {
		case len(results) != len(m.outputs) || m.outputs[i] == "" || slices.Index(m.outputs, m.outputs[i]) < i:
			names = append(names, make([]string, a.Len())...)
		case a.Rank == 0:
			names = append(names, m.outputs[i])
		default:
			names = append(names, model.ElementNames(m.outputs[i], a.Len())...)
		}
	}
	for k, fallback := range model.NumberedNames("y", len(names)) {
		for ; names[k] == ""; fallback += "_" + strconv.Itoa(k) {
			if !slices.Contains(m.outputs, fallback) {
				names[k] = fallback
			}
		}
	}
	return names
}
