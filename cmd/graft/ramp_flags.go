package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/ramp"
	"graft/internal/ramp/load"
	"graft/internal/ramp/report"
)

// Limits on a ramp.
const (
	maxRampSteps    = 1000 // of a target, with their repeats
	maxRampInFlight = 100_000
	maxRampBody     = 64 << 20
)

// rampFlags are the flags of `graft ramp`. Those that need no more than a check are set in plan and load.
type rampFlags struct {
	plan ramp.Plan
	load load.Options

	rates, concurrency, failures, dir  string
	method, host, body, requests, text string
	ca, cert, key                      string
	names, headers                     []string
	pids                               []string
	writes, insecure                   bool
}

// complete checks the flags, reads the files that they name and fills in the plan.
func (f *rampFlags) complete(args []string) error {
	if err := f.check(len(args)); err != nil {
		return wrongCall{err}
	}
	var urls []ramp.URL
	for _, arg := range args {
		u, err := ramp.ParseURL(arg)
		if err != nil {
			return wrongCall{err}
		}
		urls = append(urls, u)
	}
	requests, err := f.readRequests(urls)
	if err != nil {
		return err
	}
	if f.load.TLS, err = f.readTLS(); err != nil {
		return err
	}
	f.plan.Requests, f.load.Text = requests.Describe(), []byte(f.text)
	for i, u := range urls {
		t, err := requests.Target(u, f.load)
		if err != nil {
			return wrongCall{err}
		}
		if len(f.names) > 0 {
			t.Name = f.names[i]
		}
		if slices.ContainsFunc(f.plan.Targets, func(other ramp.Target) bool { return other.Name == t.Name }) {
			t.Name += fmt.Sprintf(" (%d)", i+1)
		}
		if len(f.pids) > 0 {
			if t.PIDs, err = parsePIDs(f.pids[i%len(f.pids)]); err != nil {
				return wrongCall{err}
			}
		}
		f.plan.Targets = append(f.plan.Targets, t)
	}
	return nil
}

// parsePIDs reads the processes of one URL: 0 for none, or ids joined by +.
func parsePIDs(text string) (pids []int, err error) {
	if text == "0" {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, "+") {
		pid, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || pid < 1 {
			return nil, fmt.Errorf("--pid %q: give a process id, several as in 4100+4101, or 0 for none", text)
		}
		pids = append(pids, pid)
	}
	return pids, nil
}

func (f *rampFlags) check(urls int) (err error) {
	p := &f.plan
	if p.Closed = f.concurrency != ""; p.Closed {
		p.Loads, err = parseLoads("--concurrency", f.concurrency, maxRampInFlight)
	} else if f.rates != "" {
		p.Loads, err = parseLoads("--rates", f.rates, ramp.MaxRate)
	}
	if err == nil {
		p.FailureRatio, err = parsePercent("--failures", f.failures)
	}
	switch {
	case err != nil:
		return err
	case urls > report.Colours:
		return fmt.Errorf("at most %d URLs fit in one report", report.Colours)
	case p.Step < 10*time.Millisecond || p.Step > 24*time.Hour:
		return errors.New("--step must be from 10ms to 24h")
	case p.Warmup < 0 || p.Warmup > 24*time.Hour || p.Warmup > 0 && p.Warmup < time.Millisecond:
		return errors.New("--warmup must be 0, or from 1ms to 24h")
	case p.P99 < time.Microsecond:
		return errors.New("--p99 must be above 0")
	case f.load.Timeout < time.Millisecond || f.load.Timeout > 10*time.Minute:
		return errors.New("--timeout must be from 1ms to 10m")
	case p.Repeats < 1 || p.Repeats > 100:
		return errors.New("--repeats must be from 1 to 100")
	case p.Repeats*len(p.Loads) > maxRampSteps:
		return fmt.Errorf("the steps and their repeats come to more than %d", maxRampSteps)
	case f.load.Connections < 1 || f.load.Connections > maxRampInFlight:
		return fmt.Errorf("--connections must be from 1 to %d", maxRampInFlight)
	case len(f.names) > 0 && len(f.names) != urls:
		return fmt.Errorf("--name needs a name for each URL, and there are %d", urls)
	case len(f.pids) > 1 && len(f.pids) != urls:
		return fmt.Errorf("--pid needs one process for all URLs, or one for each of the %d, with 0 for none", urls)
	case slices.ContainsFunc(f.load.Statuses, func(status int) bool { return status < 200 || status > 999 }):
		return errors.New("--expect-status takes final statuses, such as 200,404")
	case f.body != "" && f.method == "" && !f.writes:
		return errors.New("--body needs --method, such as POST: writes are sent only when asked for")
	case f.writes && f.requests == "" && f.method == "":
		return errors.New("--writes needs --requests")
	case f.key != "" && f.cert == "":
		return errors.New("--key needs --cert")
	}
	return checkGateway(p.Gateway)
}

func checkGateway(g ramp.Gateway) error {
	if g.Migration != "" && g.URL == "" {
		return errors.New("--migration needs --gateway")
	}
	return nil
}

// parseLoads reads FROM:TO:STEP, or a list, into rising numbers.
func parseLoads(flag, text string, most int) (loads []int, err error) {
	parts, isRange := strings.Split(text, ","), strings.Contains(text, ":")
	if isRange {
		parts = strings.Split(text, ":")
	}
	for _, part := range parts {
		n, err := strconv.Atoi(strings.TrimSpace(part))
		if err != nil || n < 1 || n > most || isRange && len(parts) != 3 {
			return nil, fmt.Errorf("%s %q: give FROM:TO:STEP or a list, in whole numbers from 1 to %d", flag, text, most)
		}
		loads = append(loads, n)
	}
	if !isRange {
		if !slices.IsSorted(loads) {
			return nil, fmt.Errorf("%s %q: a list must rise", flag, text)
		}
		if slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(part, "0") }) {
			return nil, fmt.Errorf("%s %q: commas separate the steps, and not thousands", flag, text)
		}
		return slices.Compact(loads), nil
	}
	from, to, step := loads[0], loads[1], loads[2]
	switch {
	case from > to:
		return nil, fmt.Errorf("%s %q: FROM is above TO", flag, text)
	case (to-from)/step >= maxRampSteps:
		return nil, fmt.Errorf("%s %q is more than %d steps", flag, text, maxRampSteps)
	}
	for loads = nil; from <= to; from += step {
		loads = append(loads, from)
	}
	return loads, nil
}

// parsePercent wants the sign, since 0.1 could mean a tenth or a thousandth.
func parsePercent(flag, text string) (float64, error) {
	number, hasSign := strings.CutSuffix(text, "%")
	// The exponent moves the point exactly, where dividing would leave 0.07% a little over.
	ratio, err := strconv.ParseFloat(strings.TrimSpace(number)+"e-2", 64)
	if err != nil || ratio < 0 || ratio > 1 || !hasSign && ratio != 0 {
		return 0, fmt.Errorf("%s %q: give a percentage, such as 0.5%%", flag, text)
	}
	return ratio, nil
}

func (f *rampFlags) readRequests(urls []ramp.URL) (*ramp.Requests, error) {
	body := []byte(f.body)
	if name, isFile := strings.CutPrefix(f.body, "@"); isFile {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("--body: %w", err)
		}
		defer file.Close()
		if body, err = io.ReadAll(io.LimitReader(file, maxRampBody+1)); err != nil {
			return nil, fmt.Errorf("--body: %w", err)
		}
		if len(body) > maxRampBody {
			return nil, fmt.Errorf("--body: %s is larger than 64 MB", name)
		}
	}
	requests, err := ramp.NewRequests(f.method, f.host, f.headers, body)
	if err != nil {
		return nil, wrongCall{err}
	}
	if f.requests == "" {
		return requests, nil
	}
	notes, err := requests.ReadMix(f.requests, urls, f.writes, f.text != "")
	for _, note := range notes {
		f.plan.Progress.Note(note)
	}
	return requests, err
}

func (f *rampFlags) readTLS() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: f.insecure}
	if f.ca != "" {
		pem, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca: %s has no certificate in PEM", f.ca)
		}
	}
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, cmp.Or(f.key, f.cert))
		if err != nil {
			return nil, fmt.Errorf("--cert: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
