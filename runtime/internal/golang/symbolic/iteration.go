package symbolic

import (
	"go/ast"
	"go/token"
	"go/types"
)

func (t *tracer) executeFor(s *ast.ForStmt, label types.Object) {
	t.execute(s.Init, nil)
	// The body has its own copy of each variable that the loop declares, since a closure may keep it.
	var variables []types.Object
	var shared []*cell
	if init, ok := s.Init.(*ast.AssignStmt); ok && init.Tok == token.DEFINE {
		for _, name := range init.Lhs {
			if v := t.frame.Info.Defs[name.(*ast.Ident)]; t.frame.locals[v] != nil {
				variables, shared = append(variables, v), append(shared, t.frame.locals[v])
			}
		}
	}
	t.executeLoop(s, label, loopParts{
		test: func() datum {
			if s.Cond == nil {
				return boolean(true)
			}
			return t.evaluate(s.Cond)
		},
		body: func() {
			for i, v := range variables {
				t.frame.locals[v] = t.newCell(t.peek(shared[i]))
			}
			t.executeList(s.Body.List)
		},
		advance: func() {
			for i, v := range variables {
				t.store(shared[i], t.peek(t.frame.locals[v]))
				t.frame.locals[v] = shared[i]
			}
			t.execute(s.Post, nil)
		},
	})
}

func (t *tracer) executeRange(s *ast.RangeStmt, label types.Object) {
	var count datum
	var getItem func(i datum) []operand // returns nil for an item that has been deleted
	intType := types.Typ[types.Int]
	switch of := t.frame.TypeOf(s.X); underlying := pointee(of).Underlying().(type) {
	case *types.Signature:
		t.executeRangeOverFunc(s, label, underlying)
		return
	case *types.Map:
		container := t.evaluate(s.X)
		keys := t.listKeys(container)
		count, getItem = integer(len(keys)), func(i datum) []operand {
			key := keys[require[integer](i, "ranges over a map with")]
			if v := t.findEntry(container, key); v != nil {
				return []operand{{key, underlying.Key()}, {v, underlying.Elem()}}
			}
			return nil
		}
	case *types.Basic:
		if count = t.evaluate(s.X); underlying.Info()&types.IsString == 0 {
			getItem = func(i datum) []operand { return []operand{{i, of}} }
			break
		}
		var items [][]operand
		for offset, char := range require[text](count, "ranges over") {
			items = append(items, []operand{{integer(offset), intType}, {integer(char), types.Typ[types.Rune]}})
		}
		count, getItem = integer(len(items)), func(i datum) []operand { return items[require[integer](i, "ranges over a string with")] }
	case interface{ Elem() types.Type }:
		cells := t.locateElements(s.X, of)
		if _, isArray := of.Underlying().(*types.Array); isArray && s.Value != nil { // range iterates over a copy
			cells = t.copyValue(aggregate(cells)).(aggregate)
		}
		count, getItem = integer(len(cells)), func(i datum) []operand {
			if s.Value == nil {
				return []operand{{i, intType}}
			}
			return []operand{{i, intType}, {t.load(t.selectElement(cells, i)), underlying.Elem()}}
		}
	}
	index := t.newCell(integer(0))
	t.executeLoop(s, label, loopParts{
		test: func() datum { return t.compare(token.LSS, index.content, count) },
		body: func() {
			if item := getItem(index.content); item != nil {
				t.assign([]ast.Expr{s.Key, s.Value}, func() []operand { return item })
				t.executeList(s.Body.List)
			}
		},
		advance: func() { t.store(index, t.applyBinary(token.ADD, index.content, integer(1), intType)) },
	})
}

// executeRangeOverFunc calls an iterator with the loop's body. A path that leaves the loop also leaves the iterator.
func (t *tracer) executeRangeOverFunc(s *ast.RangeStmt, label types.Object, signature *types.Signature) {
	iterator, outer := require[*function](t.evaluate(s.X), "ranges over"), t.frame
	itemTypes := listTypes(signature.Params().At(0).Type().Underlying().(*types.Signature).Params())
	t.executeBreakable(label, func(targets *branchTargets) {
		t.call(iterator, []datum{&function{implementation: func(values []datum) []datum {
			inner := t.frame
			t.frame, targets.next = outer, t.openJoin()
			t.run(func() {
				t.assign([]ast.Expr{s.Key, s.Value}, func() (items []operand) {
					for i, v := range values {
						items = append(items, operand{v, itemTypes[i]})
					}
					return items
				})
				t.executeList(s.Body.List)
			})
			t.closeJoin(targets.next)
			t.frame = inner
			t.requireLivePath()
			return []datum{boolean(true)}
		}}})
	})
}
