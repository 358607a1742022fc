package clients

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"graft/internal/testrig"
)

func closeAtEnd(t *testing.T, c Config) { t.Cleanup(func() { testrig.Must(t, Close(c)) }) }

func TestAFailedOpeningIsRetried(t *testing.T) {
	c := Config{Datafile: filepath.Join(t.TempDir(), "flags.yaml"), Cache: "off"}
	closeAtEnd(t, c)
	if _, err := Get(c); err == nil || !strings.Contains(err.Error(), "no such file") {
		t.Fatalf("got %v", err)
	}
	testrig.Must(t, os.WriteFile(c.Datafile, []byte("flags: {a: on}"), 0o600))
	testrig.Await(t, "the datafile", func() bool { _, err := Get(c); return err == nil })
}

func TestAClosedClientOpensAgain(t *testing.T) {
	c := Config{Datafile: "../../testdata/flags.yaml", Cache: "off"}
	closeAtEnd(t, c)
	first, err := Get(c)
	testrig.Must(t, err)
	testrig.Must(t, Close(c))
	if second, err := Get(c); err != nil || second == first {
		t.Errorf("got the closed client, or %v", err)
	}
}

func TestNoWaitAnswersBeforeTheServerDoes(t *testing.T) {
	answer := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-answer
		_, _ = io.WriteString(w, "flags: {a: on}")
	}))
	defer server.Close()
	c := Config{Datafile: server.URL, Cache: "off", NoWait: true}
	closeAtEnd(t, c)
	if _, err := Get(c); err == nil || !strings.Contains(err.Error(), "not arrived") {
		t.Errorf("got %v", err)
	}
	close(answer)
	testrig.Await(t, "the datafile", func() bool { _, err := Get(c); return err == nil })
}

func TestBadIntervalsAndTooManyClientsAreRefused(t *testing.T) {
	for _, seconds := range []float64{-1, math.NaN(), math.Inf(1)} {
		for _, c := range []Config{{Poll: seconds}, {Flush: seconds}} {
			if _, err := Find(c); err == nil {
				t.Errorf("%+v was taken", c)
			}
		}
	}
	for i := range MaxOpen + 1 {
		c := Config{Poll: float64(i)}
		closeAtEnd(t, c)
		if _, err := Find(c); (err != nil) != (i == MaxOpen) {
			t.Fatalf("client %d: %v", i, err)
		}
	}
}
