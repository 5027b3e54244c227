package tape

import "slices"

// maxTemplateSize bounds the operations of a common expression, and with it the time spent searching for one.
const maxTemplateSize = 256

// unusedElement marks an element whose value a template need not reproduce.
const unusedElement Node = -1

// NewGatherer returns a function that records nodes[index]. An index that is not an integer within nodes gives NaN.
//
// Constants become a Table. Nodes that apply the same operations to different constants, as the elements of
// times + lag do, become those operations applied once to lookups (anti-unification), so that the cost of an evaluation
// does not grow with len(nodes). Any other nodes are selected one by one.
func (b *Builder) NewGatherer(nodes []Node) func(index Node) Node {
	nodes = slices.Clone(nodes)
	root, bounds := &template{}, NewTable(make([]float64, len(nodes)))
	if len(nodes) > 0 {
		root = b.buildTemplate(nodes, nil)
	}
	if budget := min(len(root.children), maxTemplateSize); budget > 0 {
		if common := b.buildTemplate(nodes, &budget); budget >= 0 {
			root = common
		}
	}
	return func(index Node) Node {
		if x, ok := b.Value(index); ok && bounds.contains(x) {
			return nodes[int(x)]
		} else if root.table != nil && root.children == nil {
			return b.Lookup(root.table, index)
		}
		return b.Apply(Add, b.instantiate(root, index), b.Lookup(bounds, index))
	}
}

// template is an expression in an index. It is op applied to children if op has operands, the child that table selects
// if it has both, a lookup if it has only a table, and otherwise leaf.
type template struct {
	op       Op
	children []*template
	table    *Table
	leaf     Node
}

// buildTemplate returns a template that equals nodes[index]. If budget is not nil, it unifies the nodes that have the
// same operation and decrements budget for each template. The result is invalid if budget ends below 0.
func (b *Builder) buildTemplate(nodes []Node, budget *int) *template {
	if budget != nil {
		if *budget--; *budget < 0 {
			return nil
		}
	}
	type class struct {
		op   Op
		node Node
	}
	classIndices, classOfElement := map[class]int{}, make([]float64, len(nodes))
	var representatives []Node
	isUniform := true
	for i, n := range nodes {
		if n == unusedElement {
			continue
		}
		key := class{b.nodes[n].op, n}
		if key.op == opConst || budget != nil && key.op.Arity() > 0 {
			key.node = unusedElement
		}
		if _, exists := classIndices[key]; !exists {
			classIndices[key], representatives = len(representatives), append(representatives, n)
		}
		classOfElement[i], isUniform = float64(classIndices[key]), isUniform && n == representatives[0]
	}
	if isUniform {
		return &template{leaf: representatives[0]}
	} else if len(representatives) == 1 {
		return b.unifyClass(nodes, representatives[0], budget)
	}
	t := &template{table: NewTable(classOfElement)}
	for k, representative := range representatives {
		if b.nodes[representative].op != opConst && budget == nil {
			t.children = append(t.children, &template{leaf: representative})
			continue
		}
		members := slices.Clone(nodes)
		for i := range members {
			if classOfElement[i] != float64(k) {
				members[i] = unusedElement
			}
		}
		if t.children = append(t.children, b.buildTemplate(members, budget)); budget != nil && *budget < 0 {
			return nil
		}
	}
	return t
}

// unifyClass is buildTemplate for nodes that all have the operation of representative.
func (b *Builder) unifyClass(nodes []Node, representative Node, budget *int) *template {
	op := b.nodes[representative].op
	if op == opConst {
		values := make([]float64, len(nodes))
		for i, n := range nodes {
			if n == unusedElement {
				n = representative
			}
			values[i], _ = b.Value(n)
		}
		return &template{table: NewTable(values)}
	}
	t := &template{op: op}
	for j := range op.Arity() {
		operands := slices.Clone(nodes)
		for i, n := range nodes {
			if n != unusedElement {
				operands[i] = b.nodes[n].operands[j]
			}
		}
		t.children = append(t.children, b.buildTemplate(operands, budget))
	}
	return t
}

func (b *Builder) instantiate(t *template, index Node) Node {
	children := make([]Node, len(t.children))
	for j, child := range t.children {
		children[j] = b.instantiate(child, index)
	}
	switch {
	case t.op != opConst:
		return b.Apply(t.op, children...)
	case t.table == nil:
		return t.leaf
	case len(children) == 0:
		return b.Lookup(t.table, index)
	}
	return b.selectChoice(b.Lookup(t.table, index), children, 0)
}

// selectChoice records choices[index - offset] as a balanced tree of selects.
func (b *Builder) selectChoice(index Node, choices []Node, offset int) Node {
	if len(choices) == 1 {
		return choices[0]
	}
	half := len(choices) / 2
	isInFirstHalf := b.Apply(Less, index, b.Const(float64(offset+half)))
	return b.Apply(Select, isInFirstHalf, b.selectChoice(index, choices[:half], offset), b.selectChoice(index, choices[half:], offset+half))
}
