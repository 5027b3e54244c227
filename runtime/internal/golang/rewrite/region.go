package rewrite

// region is an alias class of storage, as a union-find node. Two regions are merged if a reference can flow between them.
type region struct {
	parent  *region
	written bool
}

func (r *region) findRoot() *region {
	for r.parent != nil {
		if r.parent.parent != nil {
			r.parent = r.parent.parent
		}
		r = r.parent
	}
	return r
}

// mergeRegions returns the union of regions, ignoring nil ones.
func mergeRegions(regions ...*region) (merged *region) {
	for _, r := range regions {
		switch {
		case r == nil:
		case merged == nil:
			merged = r.findRoot()
		case r.findRoot() != merged:
			merged.written = merged.written || r.findRoot().written
			r.findRoot().parent = merged
		}
	}
	return merged
}

func (r *region) markWritten() {
	if r != nil {
		r.findRoot().written = true
	}
}
