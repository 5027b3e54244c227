package external_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/external"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// server is written from the protocol's description. Its model takes [a, b] and [c], and gives [gain*a*b, a + c^2].
type server struct {
	gradient, jacobian bool
	// down makes it drop every connection.
	down atomic.Bool
	// outages is the number of evaluations that are rejected first.
	outages, evaluations atomic.Int32
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Name          string
		Input         [][]float64
		Config        struct{ Gain float64 }
		InWrt, OutWrt *int
		Sens, Vec     []float64
	}
	if data, _ := io.ReadAll(r.Body); s.down.Load() || r.Method == http.MethodPost && json.Unmarshal(data, &body) != nil {
		panic(http.ErrAbortHandler)
	}
	reply := func(status int, format string, args ...any) { w.WriteHeader(status); fmt.Fprintf(w, format, args...) }
	switch r.Method + r.URL.Path {
	case "GET/Info":
		reply(200, `{"protocolVersion": 1.0, "models": ["forward"]}`)
		return
	case "POST/ModelInfo":
		reply(200, `{"support": {"Evaluate": true, "Gradient": %v, "ApplyJacobian": %v, "ApplyHessian": false}}`, s.gradient, s.jacobian)
		return
	case "POST/InputSizes":
		reply(200, `{"inputSizes": [2, 1]}`)
		return
	case "POST/OutputSizes":
		reply(200, `{"outputSizes": [2]}`)
		return
	}
	a, b, c, gain := body.Input[0][0], body.Input[0][1], body.Input[1][0], body.Config.Gain
	blocks := []*mat.Dense{mat.NewDense(2, 2, []float64{gain * b, gain * a, 1, 0}), mat.NewDense(2, 1, []float64{0, 2 * c})}
	var product mat.VecDense
	switch {
	case s.outages.Add(-1) >= 0:
		reply(503, "busy")
	case a == -1:
		reply(400, `{"error": {"type": "InvalidInput", "message": "dry bed"}}`)
	case a == -2:
		reply(200, `{"output": [[null, 1]]}`)
	case a == -3:
		<-r.Context().Done()
	case r.URL.Path == "/Evaluate":
		s.evaluations.Add(1)
		reply(200, `{"output": [[%v, %v]]}`, gain*a*b, a+c*c)
	case r.URL.Path == "/Gradient" && s.gradient && *body.OutWrt == 0:
		product.MulVec(blocks[*body.InWrt].T(), mat.NewVecDense(len(body.Sens), body.Sens))
	case r.URL.Path == "/ApplyJacobian" && s.jacobian && *body.OutWrt == 0:
		product.MulVec(blocks[*body.InWrt], mat.NewVecDense(len(body.Vec), body.Vec))
	default:
		reply(400, `{"error": {"type": "UnsupportedFeature", "message": "no"}}`)
	}
	if !product.IsEmpty() {
		_ = json.NewEncoder(w).Encode(map[string][]float64{"output": product.RawVector().Data})
	}
}

func startServers(t *testing.T, options external.ServerOptions, servers ...*server) (model.Model, []*httptest.Server) {
	t.Helper()
	var started []*httptest.Server
	for _, s := range servers {
		local := httptest.NewServer(s)
		t.Cleanup(func() { local.CloseClientConnections(); local.Close() })
		started, options.URLs = append(started, local), append(options.URLs, local.URL)
	}
	options.Name, options.Config = "forward", json.RawMessage(`{"gain": 10}`)
	m, err := external.Serve(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return m, started
}

func TestJacobianFromEachEndpoint(t *testing.T) {
	for _, s := range []*server{{}, {gradient: true}, {jacobian: true}, {gradient: true, jacobian: true}} {
		m, _ := startServers(t, external.ServerOptions{}, s)
		derivatives, err := model.EvaluateJacobians(parallel.Pool{}, m, mat.NewDense(1, 3, []float64{2, 3, 4}), nil)
		exact := s.gradient || s.jacobian
		if err != nil || !floats.EqualApprox(derivatives.RawRowView(0), []float64{30, 20, 0, 1, 0, 8}, 1e-10) || exact != (s.evaluations.Load() == 1) {
			t.Errorf("%+v: %v, %v", s, derivatives, err)
		}
	}
	m, _ := startServers(t, external.ServerOptions{Inputs: []string{"a"}, Covariates: []string{"b", "c"}}, &server{gradient: true})
	if derivatives, err := model.EvaluateJacobians(parallel.Pool{}, m, mat.NewDense(1, 1, []float64{2}), model.Block{{3}, {4}}); err != nil || !floats.Equal(derivatives.RawRowView(0), []float64{30, 1}) {
		t.Errorf("with covariates: %v, %v", derivatives, err)
	}
}

func assertFailure(t *testing.T, m model.Model, a float64, expected string) {
	t.Helper()
	_, err := model.EvaluatePoint(t.Context(), m, []float64{a, 0, 0}, nil)
	if _, ok := err.(*model.Failure); !ok || !strings.Contains(err.Error(), expected) { //nolint:errorlint // it must be the failure itself
		t.Errorf("got %v; expected a failed evaluation with %q", err, expected)
	}
}

func TestServerErrorFailsOneEvaluation(t *testing.T) {
	m, started := startServers(t, external.ServerOptions{}, &server{})
	assertFailure(t, m, -1, "dry bed")
	assertFailure(t, m, -2, "finite numbers")
	// The limit holds for the server's description too, so it grows until that comes in time.
	for limit := 50 * time.Millisecond; ; limit *= 2 {
		m, err := external.Serve(t.Context(), external.ServerOptions{URLs: []string{started[0].URL}, Name: "forward", Timeout: limit})
		if err == nil {
			assertFailure(t, m, -3, "timed out")
			return
		} else if limit > time.Minute {
			t.Fatal(err)
		}
	}
}

func TestBusyServerIsRetried(t *testing.T) {
	busy := &server{}
	m, _ := startServers(t, external.ServerOptions{}, busy)
	busy.outages.Store(2)
	if y, err := model.EvaluatePoint(t.Context(), m, []float64{2, 3, 4}, nil); err != nil || y[0] != 60 {
		t.Errorf("got %v, %v", y, err)
	}
}

func TestWorkGoesToTheServersThatAnswer(t *testing.T) {
	up, down := &server{}, &server{}
	m, started := startServers(t, external.ServerOptions{}, up, down)
	down.down.Store(true)
	points := mat.NewDense(20, 3, nil)
	points.Apply(func(i, _ int, _ float64) float64 { return float64(i) }, points)
	if y, err := model.EvaluateRows(parallel.NewPool(t.Context(), 0), m, points, nil); err != nil || y.At(19, 0) != 3610 || up.evaluations.Load() != 20 {
		t.Errorf("after %d evaluations: %v", up.evaluations.Load(), err)
	}
	if _, err := external.Serve(t.Context(), external.ServerOptions{URLs: []string{started[0].URL}, Name: "forwarf"}); err == nil || !strings.Contains(err.Error(), "did you mean forward") {
		t.Errorf("got %v", err)
	}
}
