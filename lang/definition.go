package lang

import "slices"

func (p *parser) parseReturn(keyword token) (Statement, error) {
	if p.definition == "" {
		return nil, p.errorf(keyword, "return is only allowed in a model or a function")
	} else if p.definition == "function" && endsStatement(p.peek()) {
		return &Return{Span: p.span(keyword)}, nil
	}
	values, err := p.parseExpressionList()
	names := make([]string, len(values))
	for i, v := range values {
		if v.Kind == Name {
			names[i] = v.Text
		}
	}
	return &Return{p.span(keyword), values, names}, err
}

func (p *parser) parseModel(keyword token) (Statement, error) {
	if p.definition == "model" {
		return nil, p.errorf(keyword, "a model cannot be defined inside another")
	}
	name, err := p.expect("", "the model's name")
	if err != nil {
		return nil, err
	}
	m := &Model{Name: p.span(name)}
	if m.Inputs, m.Covariates, err = p.parseParameters(keyword); err != nil {
		return nil, err
	} else if len(m.Inputs) == 0 {
		return nil, Errorf(m.Name, "a model needs at least one input")
	}
	m.Body, err = p.parseDefinitionBody(keyword)
	return m, err
}

func (p *parser) parseFunction(keyword token) (Statement, error) {
	if p.definition == "model" {
		return nil, p.errorf(keyword, "a function cannot be defined inside a model")
	}
	name, err := p.expect("", "the function's name")
	if err != nil {
		return nil, err
	}
	f := &Function{Name: p.span(name)}
	if f.Parameters, _, err = p.parseParameters(keyword); err == nil {
		f.Body, err = p.parseDefinitionBody(keyword)
	}
	return f, err
}

// parseDefinitionBody parses a block or "= expr". keyword is model or function.
func (p *parser) parseDefinitionBody(keyword token) ([]Statement, error) {
	if equals := p.peek(); p.accept("=") {
		p.skipNewlines()
		values, err := p.parseExpressionList()
		return []Statement{&Return{p.span(equals), values, make([]string, len(values))}}, err
	}
	outerDefinition, outerLoopDepth := p.definition, p.loopDepth
	defer func() { p.definition, p.loopDepth = outerDefinition, outerLoopDepth }()
	p.definition, p.loopDepth = keyword.text, 0
	return p.parseBlock()
}

// parseParameters parses the parameters of a function, or the inputs and the covariates of a model.
func (p *parser) parseParameters(keyword token) (inputs, covariates []Parameter, err error) {
	isModel := keyword.is("model")
	opening, separators, closers := "( and the function's parameters", "a comma or )", []string{")"}
	if isModel {
		opening, separators, closers = "( and the model's inputs", "a comma, ; or )", []string{";", ")"}
	}
	if _, err := p.expect("(", opening); err != nil {
		return nil, nil, err
	}
	list, seen := &inputs, map[string]bool{}
	for p.skipNewlines(); !p.accept(")"); p.skipNewlines() {
		if isModel && list == &inputs && p.accept(";") {
			list = &covariates
			continue
		}
		parameter, err := p.parseParameter(isModel)
		if err != nil {
			return nil, nil, err
		}
		if seen[parameter.Name.Text()] {
			return nil, nil, Errorf(parameter.Name, "duplicate parameter %s", parameter.Name.Text())
		}
		*list, seen[parameter.Name.Text()] = append(*list, parameter), true
		if p.skipNewlines(); !slices.ContainsFunc(closers, p.peek().is) {
			if _, err := p.expect(",", separators); err != nil {
				return nil, nil, err
			}
		}
	}
	return inputs, covariates, nil
}

func (p *parser) parseParameter(isModel bool) (parameter Parameter, err error) {
	description := "the name of a parameter"
	if isModel {
		description = "the name of an input"
	}
	name, err := p.expect("", description)
	switch parameter.Name = p.span(name); {
	case err != nil:
	case !isModel && p.accept("="):
		parameter.Default, err = p.parseExpression()
	case isModel && p.accept("["):
		if parameter.Length, err = p.parseExpression(); err == nil {
			_, err = p.expect("]", "] after the length")
		}
	}
	return parameter, err
}
