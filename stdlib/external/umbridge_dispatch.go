package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wellposed/wellposed/stdlib/report"
)

// The protocol cannot cancel a request, and a server usually has one worker. So a timeout or a lost connection may be
// the fault of any request that the server had at the time. An evaluation is failed only on evidence that it is the
// cause: after an attempt in which it was alone on a server.

const (
	// maxConnectionFailures is the number of consecutive failures after which a server counts as down.
	maxConnectionFailures = 5
	// minRetryDelay is the pause after a server's first failure. It is multiplied by 4 for each later one, up to maxRetryDelay.
	minRetryDelay, maxRetryDelay = 100 * time.Millisecond, 6400 * time.Millisecond
	// drainTimeoutFactor is the multiple of the timeout for which an abandoned request is assumed to occupy its server.
	drainTimeoutFactor = 10
)

var (
	errTimedOut = errors.New("the request timed out")
	errCrashed  = errors.New("a server stopped while evaluating it")
)

// server is the state of one URL. serverPool.mutex guards the fields after isVerified.
type server struct {
	url, label string // label omits any password
	isVerified atomic.Bool

	active []*attempt
	// abandoned has the requests that timed out or were interrupted, and that the server may still be computing.
	abandoned []*attempt
	// mayBeOccupied is true if an abandoned request was never answered, and none has been since.
	mayBeOccupied bool
	failureCount  int // consecutive connection failures
	retryTime     time.Time
	lastErr       error
}

// attempt is one request's use of a server.
type attempt struct {
	server      *server
	isExclusive bool
	// isAlone is true while no other request has overlapped it on the server.
	isAlone bool
	// behind has the abandoned requests that the server had when this one was sent.
	behind []*attempt
	// needsProbe is true if the server must first answer a request that does not evaluate the model.
	needsProbe    bool
	mayBeOccupied bool
	disconnect    context.CancelFunc
}

// serverPool assigns attempts to servers.
type serverPool struct {
	mutex   sync.Mutex
	servers []*server
	jobs    int
	// changed is closed and replaced whenever a server may have become available.
	changed chan struct{}
}

// update applies a change under the mutex, and wakes the goroutines that wait for a server.
func (p *serverPool) update(change func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	change()
	close(p.changed)
	p.changed = make(chan struct{})
}

// canAccept reports whether s may be sent another request. A server with one abandoned request is sent one more, whose
// reply would show that it has other workers.
func (p *serverPool) canAccept(s *server, isExclusive bool) bool {
	switch {
	case time.Now().Before(s.retryTime), len(s.active) > 0 && s.active[0].isExclusive:
		return false
	case isExclusive:
		return len(s.active)+len(s.abandoned) == 0
	case len(s.abandoned) > 0 || s.failureCount > 0 || !s.isVerified.Load():
		return len(s.active) == 0 && len(s.abandoned) <= 1
	}
	return len(s.active) < p.jobs
}

// tryAcquire starts an attempt on the least loaded server that accepts one. Otherwise it returns a channel to wait on.
// It returns an error if hasFailed is true and every server is down.
func (p *serverPool) tryAcquire(isExclusive, hasFailed bool) (*attempt, <-chan struct{}, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if hasFailed && !slices.ContainsFunc(p.servers, func(s *server) bool { return s.failureCount < maxConnectionFailures }) {
		return nil, nil, p.servers[0].lastErr
	}
	load := func(s *server) int { return len(s.active) + p.jobs*(len(s.abandoned)+s.failureCount) }
	var best *server
	for _, s := range p.servers {
		if p.canAccept(s, isExclusive) && (best == nil || load(s) < load(best)) {
			best = s
		}
	}
	if best == nil {
		return nil, p.changed, nil
	}
	a := &attempt{
		server: best, isExclusive: isExclusive, isAlone: len(best.active)+len(best.abandoned) == 0, behind: slices.Clone(best.abandoned),
		needsProbe: isExclusive || best.failureCount > 0 || !best.isVerified.Load(), mayBeOccupied: best.mayBeOccupied,
	}
	for _, other := range best.active {
		other.isAlone = false
	}
	best.active = append(best.active, a)
	return a, nil, nil
}

// acquire waits for a server. hasFailed says that the caller has itself met a connection failure, so that servers that
// were down in an earlier study are tried again.
func (p *serverPool) acquire(ctx context.Context, isExclusive, hasFailed bool) (*attempt, error) {
	for ctx.Err() == nil {
		a, changed, err := p.tryAcquire(isExclusive, hasFailed)
		if changed == nil {
			return a, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func removeAttempt(attempts []*attempt, a *attempt) []*attempt {
	return slices.DeleteFunc(attempts, func(other *attempt) bool { return other == a })
}

// finish ends an attempt that had the result err. hasReply says whether the server evaluated its request.
func (p *serverPool) finish(a *attempt, hasReply bool, err error) {
	p.update(func() {
		s := a.server
		switch s.active = removeAttempt(s.active, a); {
		case isConnectionError(err):
			if time.Now().Before(s.retryTime) { // concurrent requests have met one outage
				return
			}
			delay := min(minRetryDelay<<min(2*s.failureCount, 16), maxRetryDelay)
			s.failureCount, s.retryTime, s.lastErr = s.failureCount+1, time.Now().Add(delay), err
			time.AfterFunc(delay, func() { p.update(func() {}) })
		case hasReply:
			s.failureCount, s.mayBeOccupied = 0, false
			for _, earlier := range a.behind { // it has ended, or it does not block the server
				s.abandoned = removeAttempt(s.abandoned, earlier)
				earlier.disconnect()
			}
		}
	})
}

// exchange sends a request within an attempt, and ends the attempt. After a timeout or an interruption it leaves the
// connection open, to learn when the server is free again.
func (c *client) exchange(ctx context.Context, a *attempt, endpoint string, body request) ([]byte, error) {
	requestContext, disconnect := context.WithTimeout(context.WithoutCancel(ctx), min(c.Timeout, maxDuration/drainTimeoutFactor)*drainTimeoutFactor)
	a.disconnect = disconnect
	var data []byte
	result := make(chan error, 1)
	go func() {
		defer disconnect()
		var err error
		data, err = c.send(requestContext, a.server, endpoint, body)
		result <- err
	}()
	cause := fmt.Errorf("%w after %s s", errTimedOut, report.FormatNumber(c.Timeout.Seconds()))
	select {
	case err := <-result:
		c.pool.finish(a, true, err)
		return data, err
	case <-ctx.Done():
		cause = ctx.Err()
	case <-time.After(c.Timeout):
	}
	s := a.server
	c.pool.update(func() { s.active, s.abandoned = removeAttempt(s.active, a), append(s.abandoned, a) })
	go func() {
		<-result
		c.pool.update(func() {
			s.abandoned = removeAttempt(s.abandoned, a)
			s.mayBeOccupied = s.mayBeOccupied || errors.Is(requestContext.Err(), context.DeadlineExceeded)
		})
	}()
	return nil, cause
}

const maxDuration = time.Duration(1<<63 - 1)

// evaluate sends a request to an available server, and decodes its reply. It does not give up while any server is up,
// however long that one is busy.
func (c *client) evaluate(ctx context.Context, endpoint string, body request, reply any) error {
	// suspicion is the timeout or lost connection that this request may have caused.
	var suspicion error
	for hasFailed := false; ; {
		a, err := c.pool.acquire(ctx, suspicion != nil, hasFailed)
		if err != nil {
			if errors.Is(suspicion, errDropped) && ctx.Err() == nil {
				return fmt.Errorf("%w (%w)", errCrashed, err)
			}
			return err
		}
		if a.needsProbe {
			if err := c.verifyServer(ctx, a.server); err != nil {
				if c.pool.finish(a, false, err); !isConnectionError(err) {
					return err
				}
				hasFailed = true
				continue
			}
		}
		switch data, err := c.exchange(ctx, a, endpoint, body); {
		case err == nil:
			return decodeReply(data, reply)
		case errors.Is(err, errUnavailable):
			hasFailed = true
		case errors.Is(err, errDropped):
			// A server can stop for reasons of its own, so one lost connection is not evidence, even alone.
			if errors.Is(suspicion, errDropped) {
				return evaluationError{fmt.Errorf("%w, twice (%w)", errCrashed, err)}
			}
			suspicion, hasFailed = err, true
		case !errors.Is(err, errTimedOut):
			return err
		case !a.isAlone:
			suspicion = cmp.Or(suspicion, err)
		case a.mayBeOccupied:
			return evaluationError{fmt.Errorf("%w; %s may still be computing an earlier request, which it never answered", err, a.server.label)}
		default:
			return evaluationError{err}
		}
	}
}
