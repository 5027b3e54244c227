package external

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
)

// Inputs at which the model of a fakeServer misbehaves.
const (
	crashingInput = -1 - iota
	slowInput     // takes five minutes
	hangingInput  // takes a day
	throwingInput
)

// fakeServer behaves as the reference servers do, on a simulated clock. Its workers take requests in order, and finish
// one even if the client has left. Its model halves its input in place, so that an integer input gives an integer.
type fakeServer struct {
	workers     chan struct{}
	duration    time.Duration
	inputSize   int
	isDown      atomic.Bool
	evaluations atomic.Int64
	// jobCount is the number of cluster jobs that the HPC load balancer would start for the queries so far.
	jobCount atomic.Int64
}

func newFakeServer(workerCount int) *fakeServer {
	return &fakeServer{workers: make(chan struct{}, workerCount), duration: time.Second, inputSize: 1}
}

// fakeNetwork routes http://0.invalid to the first server, and so on. It opens no socket.
type fakeNetwork []*fakeServer

func (n fakeNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	s := n[r.URL.Host[0]-'0']
	if s.isDown.Load() {
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Request: r}
	var text string
	switch r.URL.Path {
	case "/Info":
		text = `{"protocolVersion": 1.0, "models": ["half"]}`
	case "/ModelInfo":
		s.jobCount.Add(4)
		text = `{"support": {"Evaluate": true}}`
	case "/InputSizes", "/OutputSizes":
		s.jobCount.Add(1)
		text = fmt.Sprintf(`{"inputSizes": [%d], "outputSizes": [1]}`, s.inputSize)
	default:
		var body struct{ Input [][]json.Number }
		testutil.Must(0, json.NewDecoder(r.Body).Decode(&body))
		var err error
		if text, err = s.evaluate(r.Context(), body.Input[0][0], response); err != nil {
			return nil, err
		}
	}
	response.Body = io.NopCloser(strings.NewReader(text))
	return response, nil
}

func (s *fakeServer) evaluate(ctx context.Context, input json.Number, response *http.Response) (string, error) {
	x, finished := testutil.Must(input.Float64()), make(chan struct{})
	go func() {
		s.workers <- struct{}{}
		s.evaluations.Add(1)
		time.Sleep(max(s.duration, map[float64]time.Duration{slowInput: 5 * time.Minute, hangingInput: 24 * time.Hour}[x]))
		if x == crashingInput {
			s.isDown.Store(true)
		}
		<-s.workers
		close(finished)
	}()
	select {
	case <-finished:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if integer, err := input.Int64(); err == nil {
		return fmt.Sprintf(`{"output": [[%d]]}`, integer/2), nil
	}
	if s.isDown.Load() {
		return "", io.ErrUnexpectedEOF
	} else if x == throwingInput {
		response.StatusCode, response.Status = http.StatusInternalServerError, "500 Internal Server Error"
		response.Header.Set("EXCEPTION_WHAT", "the mesh is inverted")
		return "", nil
	}
	return fmt.Sprintf(`{"output": [[%v]]}`, x/2), nil
}

// simulate runs a test on a simulated clock, and then lets every timer and abandoned request end.
func simulate(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(30 * 24 * time.Hour)
		test(t)
	})
}

func (n fakeNetwork) connect(ctx context.Context, options ServerOptions) (model.Model, error) {
	for i := range n {
		options.URLs = append(options.URLs, fmt.Sprintf("http://%d.invalid", i))
	}
	options.Name = "half"
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	c.http.Transport = n
	return newRemoteModel(ctx, c)
}

// checkHalves evaluates m in one block. Each input must give its half, except that a negative one must fail with the
// expected text.
func checkHalves(t *testing.T, m model.Model, expectedFailure string, inputs ...float64) {
	t.Helper()
	e, y := m.NewEvaluator(), model.NewBlock(1, len(inputs))
	if err := e.Eval(t.Context(), model.Block{inputs}, nil, y); err != nil {
		t.Fatal(err)
	}
	for i, x := range inputs {
		if x >= 0 && y[0][i] != x/2 || x < 0 && !(math.IsNaN(y[0][i]) && strings.Contains(fmt.Sprint(e.Cause(i)), expectedFailure)) {
			t.Errorf("the input %v gave %v, with the cause %v", x, y[0][i], e.Cause(i))
		}
	}
}

func TestIntegralInputsAreSentAsFloats(t *testing.T) {
	simulate(t, func(t *testing.T) {
		checkHalves(t, testutil.Must(fakeNetwork{newFakeServer(1)}.connect(t.Context(), ServerOptions{})), "", 5, 0, 1e15+1, 1e21, 2.5e-7)
	})
}

func TestTimeoutFailsOnlyTheSlowEvaluation(t *testing.T) {
	for _, workerCount := range []int{1, 4} {
		for _, jobs := range []int{1, 4} {
			simulate(t, func(t *testing.T) {
				m := testutil.Must(fakeNetwork{newFakeServer(workerCount)}.connect(t.Context(), ServerOptions{Jobs: jobs, Timeout: time.Minute}))
				checkHalves(t, m, "timed out", 1, slowInput, 2, 3, 4, slowInput, 5, 6, 7)
				checkHalves(t, m, "", 8)
			})
		}
	}
}

func TestHangingRequestDoesNotDelayAServerWithOtherWorkers(t *testing.T) {
	simulate(t, func(t *testing.T) {
		m, startTime := testutil.Must(fakeNetwork{newFakeServer(4)}.connect(t.Context(), ServerOptions{Timeout: time.Minute})), time.Now()
		if checkHalves(t, m, "timed out", hangingInput, 1, 2); time.Since(startTime) != time.Minute+2*time.Second {
			t.Errorf("the simulated time is %v; expected one timeout and two evaluations", time.Since(startTime))
		}
	})
}

func TestTimeoutBehindAHangingRequestSaysSo(t *testing.T) {
	simulate(t, func(t *testing.T) {
		m := testutil.Must(fakeNetwork{newFakeServer(1)}.connect(t.Context(), ServerOptions{Timeout: time.Minute}))
		checkHalves(t, m, "timed out", hangingInput)
		_, err := model.EvaluatePoint(t.Context(), m, []float64{1}, nil)
		testutil.AssertErrorContains(t, err, "may still be computing an earlier request")
	})
}

func TestInterruptedRequestDoesNotFailTheNextStudy(t *testing.T) {
	simulate(t, func(t *testing.T) {
		m := testutil.Must(fakeNetwork{newFakeServer(1)}.connect(t.Context(), ServerOptions{Timeout: time.Minute}))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := model.EvaluatePoint(ctx, m, []float64{slowInput}, nil); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v; expected a cancellation", err)
		}
		checkHalves(t, m, "", 1, 2)
	})
}

func TestCrashingInputStopsAtMostTwoServers(t *testing.T) {
	for _, jobs := range []int{1, 3} {
		simulate(t, func(t *testing.T) {
			network := fakeNetwork{newFakeServer(1), newFakeServer(1), newFakeServer(1), newFakeServer(1)}
			m := testutil.Must(network.connect(t.Context(), ServerOptions{Jobs: jobs}))
			checkHalves(t, m, "a server stopped while evaluating it", 1, 2, 3, 4, 5, crashingInput, 6, 7, 8, 9, 10, 11, 12, 13)
			if up := slices.DeleteFunc(slices.Clone(network), func(s *fakeServer) bool { return s.isDown.Load() }); len(up) != 2 {
				t.Errorf("%d of 4 servers are up; expected 2", len(up))
			}
		})
	}
}

func TestCrashOfTheOnlyServerNamesTheInput(t *testing.T) {
	simulate(t, func(t *testing.T) {
		m := testutil.Must(fakeNetwork{newFakeServer(1)}.connect(t.Context(), ServerOptions{}))
		err := m.NewEvaluator().Eval(t.Context(), model.Block{{1, crashingInput, 2}}, nil, model.NewBlock(1, 3))
		testutil.AssertErrorContains(t, err, "every server is down, and half failed at x = -1")
	})
}

func TestServerThatStopsByItselfFailsNoEvaluation(t *testing.T) {
	simulate(t, func(t *testing.T) {
		network := fakeNetwork{newFakeServer(1), newFakeServer(1)}
		network[1].duration = 10 * time.Minute // the study must wait for it, long after the other is down
		time.AfterFunc(1500*time.Millisecond, func() { network[0].isDown.Store(true) })
		checkHalves(t, testutil.Must(network.connect(t.Context(), ServerOptions{})), "", 1, 2, 3, 4, 5)
	})
}

func TestServerThatIsDownAtTheStartJoinsLater(t *testing.T) {
	simulate(t, func(t *testing.T) {
		network, warnings := fakeNetwork{newFakeServer(1), newFakeServer(1)}, ""
		network[0].isDown.Store(true)
		m := testutil.Must(network.connect(t.Context(), ServerOptions{Warn: func(message string) { warnings += message }}))
		checkHalves(t, m, "", 1, 2, 3)
		network[0].isDown.Store(false)
		time.Sleep(maxRetryDelay)
		if checkHalves(t, m, "", 4, 5, 6); network[0].evaluations.Load() == 0 || !strings.Contains(warnings, "0.invalid") {
			t.Errorf("the first server made %d evaluations, after the warning %q", network[0].evaluations.Load(), warnings)
		}
	})
}

func TestModelRecoversAfterEveryServerWasDown(t *testing.T) {
	simulate(t, func(t *testing.T) {
		network := fakeNetwork{newFakeServer(1)}
		m := testutil.Must(network.connect(t.Context(), ServerOptions{}))
		network[0].isDown.Store(true)
		_, err := model.EvaluatePoint(t.Context(), m, []float64{1}, nil)
		testutil.AssertErrorContains(t, err, "connection refused")
		_, err = network.connect(t.Context(), ServerOptions{})
		testutil.AssertErrorContains(t, err, "connection refused")
		network[0].isDown.Store(false)
		checkHalves(t, m, "", 1)
	})
}

func TestServerWithOtherSizesIsAnError(t *testing.T) {
	simulate(t, func(t *testing.T) {
		network := fakeNetwork{newFakeServer(1), newFakeServer(1)}
		network[1].inputSize = 2
		err := testutil.Must(network.connect(t.Context(), ServerOptions{})).NewEvaluator().Eval(t.Context(), model.Block{{1, 2}}, nil, model.NewBlock(1, 2))
		testutil.AssertErrorContains(t, err, "expected [1] -> [1], as on the other servers")
	})
}

func TestExceptionHeaderIsTheCause(t *testing.T) {
	simulate(t, func(t *testing.T) {
		checkHalves(t, testutil.Must(fakeNetwork{newFakeServer(1)}.connect(t.Context(), ServerOptions{})), "the mesh is inverted", throwingInput, 1)
	})
}

func TestDeclarationQueriesOneServer(t *testing.T) {
	for finiteDifferences, expected := range map[bool]int64{false: 6, true: 2} {
		network := fakeNetwork{newFakeServer(1), newFakeServer(1)}
		testutil.Must(network.connect(t.Context(), ServerOptions{FiniteDifferences: finiteDifferences}))
		if actual := network[0].jobCount.Load() + network[1].jobCount.Load(); actual != expected {
			t.Errorf("with FiniteDifferences %v, a load balancer would start %d jobs; expected %d", finiteDifferences, actual, expected)
		}
	}
}

func TestConfigMustBeAnObject(t *testing.T) {
	for _, config := range []string{"null", " null ", "[]", "3", "{"} {
		_, err := fakeNetwork{newFakeServer(1)}.connect(t.Context(), ServerOptions{Config: json.RawMessage(config)})
		testutil.AssertErrorContains(t, err, "expected a JSON object")
	}
}
