package flags_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"graft/flags"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func failsWith(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// write replaces a file in one step.
func write(t testing.TB, path, text string) string {
	t.Helper()
	same(t, os.WriteFile(path+".new", []byte(text), 0o600), nil)
	same(t, os.Rename(path+".new", path), nil)
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	same(t, err, nil)
	return string(data)
}

func parse(t testing.TB, text string) *flags.Datafile {
	t.Helper()
	d, err := flags.Parse([]byte(text))
	same(t, err, nil)
	return d
}

func open(t testing.TB, config flags.Config) *flags.Client {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	client, err := flags.Open(t.Context(), config)
	same(t, err, nil)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func user(id string, attributes ...flags.Attribute) flags.User {
	return flags.User{ID: id, Attributes: attributes}
}

func serve(t testing.TB, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// sink receives batches of events.
type sink struct {
	*httptest.Server
	mu       sync.Mutex
	bodies   []string
	statuses []int // for the next requests; then 204
}

func newSink(t testing.TB, statuses ...int) *sink {
	s := &sink{statuses: statuses}
	s.Server = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("events came as %s, %v", r.Method, r.Header)
		}
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.bodies, s.statuses = append(s.bodies, string(body)), append(s.statuses, http.StatusNoContent)
		w.WriteHeader(s.statuses[0])
		s.statuses = s.statuses[1:]
	})
	return s
}

func (s *sink) take() (bodies []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bodies, s.bodies = s.bodies, nil
	return bodies
}

// journal is a log that a test can read.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) count(text string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.text.String(), text)
}
