package external

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wellposed/wellposed/stdlib/report"
)

// ServerOptions says where a UM-Bridge model is served.
type ServerOptions struct {
	// URLs are servers of the same model. Each gets Jobs concurrent requests; 0 means 1.
	URLs []string
	Jobs int
	Name string
	// Config is the JSON object that is sent with every request, or empty.
	Config json.RawMessage
	// Timeout limits one request; 0 means an hour.
	Timeout time.Duration
	// Inputs, Covariates and Outputs name the elements of the server's concatenated vectors. The covariates are the last
	// elements of its input.
	Inputs, Covariates, Outputs []string
	// FiniteDifferences ignores the server's derivatives, and omits the request that asks whether it has any.
	FiniteDifferences bool
	// Warn, if not nil, receives a message for each server that Serve tries and finds unavailable.
	Warn func(message string)
}

const (
	maxJobsPerServer = 1024
	maxReplyBytes    = 256 << 20
)

// client implements version 1.0 of the UM-Bridge protocol.
type client struct {
	ServerOptions
	http http.Client
	pool *serverPool
	// description is that of the first server that replied. It is constant once Serve has returned.
	description
}

// request has the fields of every message. Those that are pointers may be 0 and must still be sent.
type request struct {
	Name   string          `json:"name"`
	Input  []floatVector   `json:"input,omitempty"`
	Config json.RawMessage `json:"config"`
	InWrt  *int            `json:"inWrt,omitempty"`
	OutWrt *int            `json:"outWrt,omitempty"`
	Sens   floatVector     `json:"sens,omitempty"`
	Vec    floatVector     `json:"vec,omitempty"`
}

// floatVector is encoded with a decimal point or an exponent in every element, since a Python server would otherwise
// give its model integers.
type floatVector []float64

func (v floatVector) MarshalJSON() ([]byte, error) {
	elements := make([]string, len(v))
	for i, x := range v {
		if elements[i] = strconv.FormatFloat(x, 'g', -1, 64); !strings.ContainsAny(elements[i], ".e") {
			elements[i] += ".0"
		}
	}
	return []byte("[" + strings.Join(elements, ",") + "]"), nil
}

// evaluationError fails one evaluation, and not the study.
type evaluationError struct{ error }

var (
	// errUnavailable marks a request that a server did not start, so that another attempt is safe.
	errUnavailable = errors.New("no answer")
	// errDropped marks a request whose connection broke. The request itself may have crashed the server.
	errDropped = errors.New("the connection was lost")
)

func newClient(options ServerOptions) (*client, error) {
	c := &client{ServerOptions: options}
	if len(c.Config) == 0 {
		c.Config = json.RawMessage("{}")
	}
	var config map[string]json.RawMessage
	if err := json.Unmarshal(c.Config, &config); err != nil || config == nil {
		return nil, fmt.Errorf(`config is %.80q; expected a JSON object, such as '{"level": 2}'`, c.Config)
	}
	if c.Jobs = max(c.Jobs, 1); c.Jobs > maxJobsPerServer {
		return nil, fmt.Errorf("jobs is %d; expected at most %d", c.Jobs, maxJobsPerServer)
	}
	if len(c.URLs) == 0 {
		return nil, errors.New("url is empty; expected at least one")
	}
	c.Timeout, c.pool = cmp.Or(c.Timeout, time.Hour), &serverPool{jobs: c.Jobs, changed: make(chan struct{})}
	for _, address := range c.URLs {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, fmt.Errorf("the URL %q must be valid, and begin with http:// or https://", address)
		}
		c.pool.servers = append(c.pool.servers, &server{url: strings.TrimSuffix(address, "/"), label: parsed.Redacted()})
	}
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // only the servers named
	return c, nil
}

// send makes one request, and returns the body of a successful reply.
func (c *client) send(ctx context.Context, s *server, endpoint string, body request) ([]byte, error) {
	body.Name, body.Config = c.Name, c.Config
	method := http.MethodPost
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	} else if endpoint == "Info" {
		method, data = http.MethodGet, nil
	}
	message, err := http.NewRequestWithContext(ctx, method, s.url+"/"+endpoint, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	message.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(message)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
		err = errors.Join(err, response.Body.Close())
	}
	if err == nil {
		return data, checkReply(response, data)
	}
	kind := errDropped
	if netErr, ok := errors.AsType[*net.OpError](err); ok && netErr.Op == "dial" || ctx.Err() != nil {
		kind = errUnavailable
	}
	return nil, fmt.Errorf("%w: %v", kind, err) //nolint:errorlint // its deadline is not the caller's
}

// checkReply returns the error that a reply reports, if any.
func checkReply(response *http.Response, data []byte) error {
	var reply struct {
		Error *struct{ Type, Message string }
	}
	address := response.Request.URL.Redacted()
	switch status := response.StatusCode; {
	case json.Unmarshal(data, &reply) == nil && reply.Error != nil:
		err := fmt.Errorf("the server answered %s: %s", reply.Error.Type, reply.Error.Message)
		if reply.Error.Type == "ModelNotFound" || reply.Error.Type == "UnsupportedFeature" {
			return err
		}
		return evaluationError{err}
	case status == http.StatusInternalServerError: // the model raised an exception, whose text a C++ server puts in a header
		return evaluationError{fmt.Errorf("the server answered %s: %.300q", response.Status, cmp.Or(response.Header.Get("EXCEPTION_WHAT"), string(data)))}
	case status == http.StatusBadGateway, status == http.StatusGatewayTimeout:
		return fmt.Errorf("%w: %s answered %s", errDropped, address, response.Status)
	case status > http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return fmt.Errorf("%w from %s but %s", errUnavailable, address, response.Status)
	case status != http.StatusOK:
		return fmt.Errorf("%s answered %s; is it a UM-Bridge server?", address, response.Status)
	}
	return nil
}

func decodeReply(data []byte, reply any) error {
	if json.Unmarshal(data, reply) != nil { // Python writes a bare nan, which is not JSON
		return evaluationError{fmt.Errorf("the server answered %.200q; expected JSON with finite numbers", data)}
	}
	return nil
}

func isConnectionError(err error) bool {
	return errors.Is(err, errUnavailable) || errors.Is(err, errDropped)
}

// query makes one request that does not evaluate the model.
func (c *client) query(ctx context.Context, s *server, endpoint string, reply any) error {
	requestContext, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	data, err := c.send(requestContext, s, endpoint, request{})
	if err == nil {
		err = decodeReply(data, reply)
	}
	if failure, ok := errors.AsType[evaluationError](err); ok {
		err = fmt.Errorf("%s/%s: %w", s.label, endpoint, failure.error)
	}
	return cmp.Or(ctx.Err(), err)
}

// description is what a server reports about its model.
type description struct {
	Support                 struct{ Evaluate, Gradient, ApplyJacobian bool }
	InputSizes, OutputSizes []int
}

// checkInfo returns an error unless the server is up, and has the model.
func (c *client) checkInfo(ctx context.Context, s *server) error {
	var info struct {
		ProtocolVersion json.Number // servers send a number, and the documentation says a string
		Models          []string
	}
	if err := c.query(ctx, s, "Info", &info); err != nil {
		return err
	}
	if version, _ := info.ProtocolVersion.Float64(); version != 1 {
		return fmt.Errorf("the protocol version of %s is %q; expected 1.0", s.label, info.ProtocolVersion)
	}
	if !slices.Contains(info.Models, c.Name) {
		return fmt.Errorf("the server has no model %q%s", c.Name, report.SuggestOrList(c.Name, info.Models))
	}
	return nil
}

// describeFrom sets the description from one server. Behind the HPC load balancer each size costs a cluster job, and
// ModelInfo four, so that is asked of no other server.
func (c *client) describeFrom(ctx context.Context, s *server) error {
	if err := c.checkInfo(ctx, s); err != nil {
		return err
	}
	var d description
	endpoints := []string{"InputSizes", "OutputSizes", "ModelInfo"}
	if c.FiniteDifferences {
		endpoints, d.Support.Evaluate = endpoints[:2], true
	}
	for _, endpoint := range endpoints {
		if err := c.query(ctx, s, endpoint, &d); err != nil {
			return err
		}
	}
	if !d.Support.Evaluate {
		return fmt.Errorf("the server cannot evaluate %s", c.Name)
	}
	c.description = d
	s.isVerified.Store(true)
	return nil
}

// verifyServer returns an error unless the server is up and, the first time, has the sizes of the description.
func (c *client) verifyServer(ctx context.Context, s *server) error {
	if err := c.checkInfo(ctx, s); err != nil || s.isVerified.Load() {
		return err
	}
	var d description
	for _, endpoint := range []string{"InputSizes", "OutputSizes"} {
		if err := c.query(ctx, s, endpoint, &d); err != nil {
			return err
		}
	}
	if !slices.Equal(d.InputSizes, c.InputSizes) || !slices.Equal(d.OutputSizes, c.OutputSizes) {
		return fmt.Errorf("%s gives %s the sizes %v -> %v; expected %v -> %v, as on the other servers", s.label, c.Name, d.InputSizes, d.OutputSizes, c.InputSizes, c.OutputSizes)
	}
	s.isVerified.Store(true)
	return nil
}

// describeModel sets the description from the first server that is available. The others are verified on first use.
func (c *client) describeModel(ctx context.Context) error {
	var unavailable []error
	for _, s := range c.pool.servers {
		err := c.describeFrom(ctx, s)
		if !isConnectionError(err) {
			for i := 0; err == nil && c.Warn != nil && i < len(unavailable); i++ {
				c.Warn(fmt.Sprintf("%v; the other servers take its work until it answers", unavailable[i]))
			}
			return err
		}
		unavailable = append(unavailable, err)
	}
	return errors.Join(unavailable...)
}
