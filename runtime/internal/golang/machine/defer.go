package machine

// Deferred is the stack of deferred calls of one function invocation.
type Deferred struct{ calls []func() }

// Add defers a call.
func (d *Deferred) Add(call func()) { d.calls = append(d.calls, call) }

// activePanic is the panic in progress, as seen by the deferred calls of one function invocation.
type activePanic struct {
	cause any
	depth int // call depth of the invocation
}

// RunWithDefers runs a function body, then its deferred calls in reverse order, and re-panics if none recovered.
func (m *Machine) RunWithDefers(body func(*Deferred)) {
	deferred, outer := &Deferred{}, m.panicking
	current := &activePanic{depth: m.Depth}
	runRecovering := func(f func()) {
		defer func() {
			if cause := recover(); cause != nil {
				current.cause = cause
			}
		}()
		f()
	}
	runRecovering(func() { body(deferred) })
	for i := len(deferred.calls) - 1; i >= 0; i-- {
		if _, aborted := current.cause.(abortPanic); aborted || m.abortErr != nil {
			break
		}
		span := m.Position
		m.Depth, m.panicking = current.depth, current
		wasPanicking := current.cause != nil
		if runRecovering(deferred.calls[i]); wasPanicking {
			m.Position = span
		}
	}
	if m.panicking = outer; current.cause != nil {
		panic(current.cause)
	}
}

// Recover implements the recover builtin. It has an effect only when called directly by a deferred function.
func (m *Machine) Recover() any {
	current := m.panicking
	if current == nil || current.cause == nil || m.Depth != current.depth+1 {
		return nil
	}
	cause := current.cause
	current.cause = nil
	if explicit, ok := cause.(scriptPanic); ok {
		return explicit.value
	}
	return translateReflectPanic(cause)
}
