package ode

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// minLaneCount is the number of lanes that even the largest system gets.
const minLaneCount = 4

// target is one output time of one point.
type target struct {
	time             float64 // since t0
	point, timeIndex int
	verification
}

// lane is the scalar state of one solution, which serves all the points of a block that differ only in their times.
// A pass integrates from t0 to the last target. It consists of segments, between which switches and events are applied.
type lane struct {
	// The time is origin + elapsed, where origin is the segment's start, so that a fast transient can be resolved however
	// late it begins. Steps end at elapsed = limit.
	origin, elapsed, limit float64
	stepSize, maxStep      float64 // stepSize is 0 until the segment's first step is chosen
	nextTargetTime         float64
	remainingSteps         int
	// cappedSurplus is positive if maxStep has limited over a quarter of the steps of this pass.
	cappedSurplus int32
	isLanding     bool // the attempted step ends at limit
	isStiff       bool
	stepControl
	// stop is the segment's end. The next one starts at resume, which is later by rounding if there is a switch between.
	stop, resume float64
	passState

	point       int // the first of its points
	span        float64
	targets     []target // those not yet verified, from the earliest
	targetIndex int      // of the next to be reached
	schedule    schedule
	radau       *radauState
	// switchCount counts the switches of this pass, and chatterCount the latest that followed each other immediately.
	switchCount, chatterCount int
}

// computeMinStep returns the smallest step that changes elapsed reliably.
func (l *lane) computeMinStep() float64 { return max(4*num.Epsilon*l.elapsed, underflowFloor) }

// limitStep returns the next step: stepSize within its limits, and rounded so that elapsed advances by exactly that.
func (l *lane) limitStep() float64 {
	h := l.stepSize
	if h > l.maxStep {
		h = l.maxStep
		l.cappedSurplus += 4
	}
	l.cappedSurplus--
	if l.isLanding = l.elapsed+h >= l.limit; l.isLanding {
		return l.limit - l.elapsed
	}
	return (l.elapsed + h) - l.elapsed
}

// updateTarget sets what depends on the next target. An implicit step lands on it, since Radau's dense output has a lower
// order than its end points.
func (l *lane) updateTarget() {
	l.nextTargetTime, l.limit = math.Inf(1), l.stop-l.origin
	if l.targetIndex < len(l.targets) {
		l.nextTargetTime = l.targets[l.targetIndex].time - l.origin
	}
	if l.isStiff {
		l.limit = min(l.limit, l.nextTargetTime)
	}
}

// laneSet is the lanes that one method is integrating, with a column for each variable of the layout.
type laneSet struct {
	lanes     []*lane
	variables model.Block
	// persistent is the columns that a lane keeps from one step to the next.
	persistent model.Block
	dueIndices []int // of the lanes that need service, in ascending order
}

func newLaneSet(sys *system, capacity int) *laneSet {
	stride := capacity
	if stride%32 == 0 { // a lane's variables would compete for a few cache sets
		stride += 8
	}
	set := &laneSet{variables: model.NewBlock(sys.variableCount, stride)}
	set.variables.Resize(capacity)
	set.persistent = set.variables[:sys.persistentEnd]
	return set
}

// add appends a lane with the given values of its persistent variables.
func (set *laneSet) add(l *lane, values []float64) {
	set.lanes = append(set.lanes, l)
	set.persistent.Resize(len(set.lanes))
	set.store(len(set.lanes)-1, values)
}

func (set *laneSet) load(i int, values []float64) {
	for j, column := range set.persistent {
		values[j] = column[i]
	}
}

func (set *laneSet) store(i int, values []float64) {
	for j, column := range set.persistent {
		column[i] = values[j]
	}
}

// remove replaces lane i by the last. The columns keep their length.
func (set *laneSet) remove(i int) {
	last := len(set.lanes) - 1
	for _, column := range set.persistent {
		column[i] = column[last]
	}
	set.lanes[i], set.lanes = set.lanes[last], set.lanes[:last]
}

// swap exchanges two equally long ranges of columns.
func (set *laneSet) swap(a, b span) {
	first, second := set.variables[a.start:a.end], set.variables[b.start:b.end]
	for j := range first {
		first[j], second[j] = second[j], first[j]
	}
}
