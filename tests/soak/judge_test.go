//go:build linux

package main

import (
	"io"
	"strings"
	"testing"
	"time"
)

// wantError fails a test unless err has a text, or is nil if that is "".
func wantError(t *testing.T, what string, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want %q", what, err, text)
	}
}

func rightExchange() *exchange {
	return &exchange{
		id: "1", key: "k", replica: "a", upstream: "legacy", sent: time.Now(), ended: time.Now(),
		want: reply{status: 200, body: []byte("whole")}, got: reply{200, "legacy-1", []byte("whole")},
	}
}

func TestAnExcuseCoversFailuresAndNoWrongReply(t *testing.T) {
	const wrong, failure = "a wrong reply", "no fault excuses"
	for name, c := range map[string]struct {
		spoil func(*exchange)
		want  string
	}{
		"right":                {func(*exchange) {}, ""},
		"another body":         {func(x *exchange) { x.got.body = []byte("whale") }, wrong},
		"a longer body":        {func(x *exchange) { x.got.body = []byte("whole!") }, wrong},
		"cut short, as whole":  {func(x *exchange) { x.got.body = []byte("who") }, wrong},
		"wrong, and cut short": {func(x *exchange) { x.got.body, x.err = []byte("wha"), io.ErrUnexpectedEOF }, wrong},
		"a lost route":         {func(x *exchange) { x.got = reply{status: 404} }, wrong},
		"another application":  {func(x *exchange) { x.got.origin = "shop-1" }, wrong},
		"not refused by graft": {func(x *exchange) { x.want, x.got.status = reply{status: 401}, 401 }, wrong},
		"cut short":            {func(x *exchange) { x.got.body, x.err = []byte("who"), io.ErrUnexpectedEOF }, failure},
		"no reply":             {func(x *exchange) { x.got, x.err = reply{}, io.EOF }, failure},
		"502":                  {func(x *exchange) { x.got = reply{status: 502} }, failure},
	} {
		j, x := newJudge(), rightExchange()
		c.spoil(x)
		wantError(t, name, j.check(x), c.want)
		j.excuse(excuse{covers: func(*exchange) bool { return true }})
		x.ended = time.Now()
		wantError(t, name+", excused", j.check(x), strings.TrimPrefix(c.want, failure))
	}
}

func TestAnExcuseHoldsOnlyWhereAndWhileItsFaultDoes(t *testing.T) {
	j := newJudge()
	j.excuse(excuse{covers: func(x *exchange) bool { return x.replica == "a" }})()
	j.excuse(excuse{covers: func(*exchange) bool { return true }, fallbacksOnly: true})
	for name, c := range map[string]struct {
		replica     string
		sent, ended time.Duration
		want        string
	}{
		"across it": {"a", -time.Hour, time.Hour, ""},
		"before it": {"a", -time.Hour, -time.Minute, "no fault"},
		"after it":  {"a", aftermath, time.Hour, "no fault"},
		"elsewhere": {"b", -time.Hour, time.Hour, "no fault"},
	} {
		x := &exchange{replica: c.replica, sent: time.Now().Add(c.sent), ended: time.Now().Add(c.ended), err: io.EOF}
		wantError(t, name, j.check(x), c.want)
	}
}

func TestOnlyAStageThatAReplicaMayHaveAnswers(t *testing.T) {
	j := newJudge()
	answers := func(what, replica, origin, want string) {
		t.Helper()
		x := rightExchange()
		x.migration, x.replica, x.got.origin = "m", replica, origin
		wantError(t, what, j.check(x), want)
	}
	j.stages.expect("m", state{Stage: "100%"})
	answers("legacy at 100%", "a", "legacy-1", "not one of [go]")
	j.stages.expect("m", state{"shadow", true})
	answers("Go during the rollback", "a", "go-1", "")
	j.stages.settle("m", "a")
	answers("Go after it", "a", "go-1", "not one of [legacy]")
	answers("Go where it is not yet known", "b", "go-1", "")
	j.stages.expect("m", state{Stage: "done"})
	j.stages.withdraw("m")
	answers("Go after a refused move", "a", "go-1", "not one of [legacy]")
}

func TestEachWriteIsDoneOnce(t *testing.T) {
	j := newJudge()
	j.writes = map[string]string{"answered": "go-1", "failed": ""}
	for journal, want := range map[string]string{
		"answered go-1\n":                               "",
		"answered go-1\nfailed go-2\n":                  "",
		"answered go-1\nanswered go-1\n":                "done twice",
		"answered go-1\nfailed go-2\nfailed legacy-1\n": "done twice",
		"answered legacy-1\n":                           "answered by go-1",
		"":                                              "answered by go-1",
		"answered go-1\nrefused go-1\n":                 "never sent or was refused",
	} {
		wantError(t, journal, j.checkWrites([]byte(journal)), want)
	}
}

func TestOnlyARisingFloorIsGrowth(t *testing.T) {
	for name, c := range map[string]struct {
		readings []float64
		want     string
	}{
		"warming up": {[]float64{1, 5, 20, 20, 21, 20, 22, 21}, ""},
		"bursts":     {[]float64{20, 20, 20, 90, 20, 90, 20, 90}, ""},
		"a leak":     {[]float64{20, 21, 22, 90, 24, 25, 26, 27}, "growth"},
		"too few":    {[]float64{20, 20}, "too short"},
	} {
		wantError(t, name, (&gauge{slack: 3, readings: c.readings}).check(), c.want)
	}
}
