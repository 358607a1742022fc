package flags_test

import (
	"io"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"graft/flags"
)

func sending(t *testing.T, datafile, url string, flush time.Duration) *flags.Client {
	return open(t, flags.Config{Datafile: datafile, Cache: "off", Events: url, Flush: flush})
}

func TestEventsAreBatched(t *testing.T) {
	sink := newSink(t)
	client := sending(t, forms[0], sink.URL, time.Hour)
	for range 2000 {
		client.Decide("greeting", user("ann"))
		client.Datafile().Decide("greeting", user("silent"))
	}
	await(t, "the full batch", func() bool { return client.Status().Sent > 0 })
	same(t, client.Close(), nil)
	bodies := sink.take()
	same(t, len(bodies), 2)
	same(t, len(visitors(t, []byte("["+strings.Join(bodies, ",")+"]"))), 2000)
	failsWith(t, client.Track("bought", user("ann"), nil), "closed")
}

func TestEventsOfTheShortForm(t *testing.T) {
	sink := newSink(t)
	client := sending(t, forms[1], sink.URL, often)
	u := user("a\"\n\xff", flags.String("country", "SE"), flags.String("country", "NO"), flags.String("password", "x"), flags.Number("age", math.NaN()))
	same(t, client.Track("anything", u, map[string]any{"revenue": 5}), nil)
	await(t, "the flush", func() bool { return client.Status().Sent == 1 })
	visitor := visitors(t, []byte("["+sink.take()[0]+"]"))[0]
	same[any](t, visitor["visitor_id"], "a\"\n\ufffd")
	same[any](t, visitor["attributes"], []any{object{"entity_id": "country", "key": "country", "type": "custom", "value": "NO"}})
	failsWith(t, client.Track("anything", u, map[string]any{"value": math.NaN()}), "not JSON")
	failsWith(t, client.Track("anything", user(strings.Repeat("x", 1<<20)), nil), "over 1 MiB")
}

func TestWithNoURLNothingIsSent(t *testing.T) {
	client := sending(t, forms[0], "", often)
	client.Decide("greeting", user("ann"))
	same(t, client.Track("bought", user("ann"), nil), nil)
	failsWith(t, client.Track("sold", user("ann"), nil), `no event "sold"`)
	same(t, client.Close(), nil)
	same(t, client.Status().Sent+client.Status().Dropped, 0)
}

func TestEachBatchIsOfOneRevision(t *testing.T) {
	sink, text := newSink(t), read(t, forms[0])
	path := write(t, t.TempDir()+"/datafile.json", text)
	client := open(t, flags.Config{Datafile: path, Poll: often, Cache: "off", Events: sink.URL, Flush: time.Hour})
	first := client.Datafile()
	client.Decide("greeting", user("ann"))
	write(t, path, strings.Replace(text, `"revision": "7"`, `"revision": "8"`, 1))
	await(t, "the change", func() bool { return client.Datafile() != first })
	client.Decide("greeting", user("ann"))
	same(t, client.Close(), nil)
	bodies := sink.take()
	same(t, len(bodies) == 2 && strings.Contains(bodies[0], `"revision":"7"`) && strings.Contains(bodies[1], `"revision":"8"`), true)
}

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	sink := newSink(t, http.StatusServiceUnavailable)
	client := sending(t, forms[0], sink.URL, often)
	client.Decide("greeting", user("ann"))
	await(t, "the retry", func() bool { return client.Status().Sent == 1 })
	bodies := sink.take()
	same(t, bodies, []string{bodies[0], bodies[0]})

	sink = newSink(t, http.StatusBadRequest)
	client = sending(t, forms[0], sink.URL, time.Hour)
	client.Decide("greeting", user("ann"))
	failsWith(t, client.Close(), "1 of the events were not sent: the server answered 400")
	same(t, len(sink.take()), 1)
}

func TestAHungReceiverCostsOnlyEvents(t *testing.T) {
	var log journal
	release := make(chan struct{})
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-release
	})
	client := open(t, flags.Config{Datafile: forms[1], Cache: "off", Events: server.URL, Flush: often, Logger: log.logger()})
	const decisions = 100
	large := user(strings.Repeat("x", 200<<10))
	for range decisions {
		same(t, client.Decide("dark_mode", large).Enabled, true)
	}
	err := client.Track("bought", large, nil)
	close(release)
	failsWith(t, err, "queue of events is full")
	await(t, "the queue to drain", func() bool { s := client.Status(); return s.Sent+s.Dropped == decisions+1 })
	same(t, client.Status().Sent, 16<<20/(200<<10))
	await(t, "the warning", func() bool { return log.count("events were dropped") > 0 })
}
