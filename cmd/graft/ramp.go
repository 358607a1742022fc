package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"graft/internal/ramp"
	"graft/internal/ramp/report"
	"graft/internal/ramp/result"
)

func rampCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ramp URL...",
		Short: "Find how much load each URL can take, and draw it",
		Long: `Find how much load each URL can take, and draw it.

The load rises in steps, and several URLs take turns. A target's capacity is the highest rate that was run within --p99 and
--failures. With neither --rates nor --concurrency, the rate doubles from 10 a second until the target is overloaded, and
the capacity is then narrowed to within 5%. This overloads the target on purpose: aim it only at what can be spared.`,
		Example: `  graft ramp http://127.0.0.1:5000/prices/7 --rates 100:1000:100 --p99 50ms
  graft ramp http://127.0.0.1:5000 http://127.0.0.1:6000 --name legacy,go --pid 4100,4200 --requests access.log`,
		Args: arguments(1, 1<<20),
	}
	var f rampFlags
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&f.rates, "rates", "", "requests a second, as `FROM:TO:STEP`, or a list with commas (default: search)")
	set.StringVar(&f.concurrency, "concurrency", "", "a closed loop instead, with `FROM:TO:STEP` requests in flight")
	set.DurationVar(&f.plan.Step, "step", 5*time.Second, "the length of a step")
	set.DurationVar(&f.plan.Warmup, "warmup", 2*time.Second, "the length of the warm-up, at the first step's load")
	set.IntVar(&f.plan.Repeats, "repeats", 1, "how often each step is run")
	set.DurationVar(&f.plan.P99, "p99", 100*time.Millisecond, "the limit on the 99th percentile of latency")
	set.StringVar(&f.failures, "failures", "0.1%", "the limit on the `share` of requests that fail")
	set.DurationVar(&f.load.Timeout, "timeout", 5*time.Second, "how long a request may wait to be sent, and then for its reply")
	set.IntVar(&f.load.Connections, "connections", 1000, "the most requests in flight to a target, at a fixed rate")
	set.StringVarP(&f.dir, "output", "o", "graft-ramp", "the `folder` for report.html, result.json and steps.csv")
	set.StringSliceVar(&f.names, "name", nil, "the `names` of the URLs in the report, in order")
	set.StringSliceVar(&f.pids, "pid", nil, "the `processes` whose CPU and memory to record, with their descendants: one for all URLs, or one each; A+B counts two as one")
	addGateway(cmd, &f.plan.Gateway)
	set.StringVarP(&f.method, "method", "X", "", "the method (default GET)")
	set.StringArrayVarP(&f.headers, "header", "H", nil, "a header `field`, as 'Name: value'; may be repeated")
	set.StringVar(&f.host, "host", "", "the `name` for the Host field and for TLS")
	set.StringVar(&f.body, "body", "", "the body: `text`, or @FILE")
	set.StringVar(&f.requests, "requests", "", "send the mix of requests in this access log or HAR `file`")
	set.BoolVar(&f.writes, "writes", false, "send that file's writes too, many times over")
	set.IntSliceVar(&f.load.Statuses, "expect-status", nil, "the right `statuses` (default: under 400, or the 4xx that was recorded)")
	set.StringVar(&f.text, "expect-body", "", "`text` that a right reply has in its body")
	set.BoolVar(&f.load.HTTP2, "http2", false, "speak HTTP/2, with TLS or without")
	set.StringVar(&f.ca, "ca", "", "trust the certificates in this PEM `file`")
	set.StringVar(&f.cert, "cert", "", "the PEM `file` of a client certificate")
	set.StringVar(&f.key, "key", "", "the PEM `file` of its key (default: the same)")
	set.BoolVar(&f.insecure, "insecure", false, "do not verify the target's certificate")
	cmd.MarkFlagsMutuallyExclusive("rates", "concurrency")
	cmd.MarkFlagsMutuallyExclusive("connections", "concurrency")
	cmd.MarkFlagsMutuallyExclusive("method", "requests")

	cmd.RunE = func(cmd *cobra.Command, urls []string) error {
		signal.Ignore(syscall.SIGPIPE) // Ctrl-C ends a `| tee` too, and the report must still be written
		f.plan.Progress = ramp.Progress{To: cmd.ErrOrStderr(), Terminal: isatty.IsTerminal(os.Stderr.Fd())}
		if err := f.complete(urls); err != nil {
			return err
		}
		return runRamp(cmd, &f.plan, f.dir)
	}
	return cmd
}

func addGateway(cmd *cobra.Command, g *ramp.Gateway) {
	cmd.Flags().StringVar(&g.URL, "gateway", "", "mark the live traffic of the gateway with this admin `address`")
	cmd.Flags().StringVar(&g.Migration, "migration", "", "count only the live traffic of the migration with this `name`")
}

func runRamp(cmd *cobra.Command, plan *ramp.Plan, dir string) error {
	// A folder that cannot be written must not come to light after the load.
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	probe, err := os.CreateTemp(dir, ".probe")
	if err != nil {
		return err
	}
	if err := errors.Join(probe.Close(), os.Remove(probe.Name())); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	// A later signal ends the process at once. One that follows closely is an echo, as from timeout(1), which signals its child and
	// then its whole group.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })

	plan.Save = func(r *result.Result) error { return report.SaveResult(dir, r) }
	r, err := ramp.Run(ctx, plan)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if r == nil {
		return err
	}
	return errors.Join(err, saveReport(cmd, dir, r))
}

// saveReport prints the answer, and then writes the files.
func saveReport(cmd *cobra.Command, dir string, r *result.Result) error {
	rows := [][]string{{"TARGET", "CAPACITY", "TIMES LIVE", "CPU A REQUEST", "WHAT ENDED IT"}}
	for _, t := range r.Targets {
		row := []string{t.Name, t.Claim() + "/s", report.Headroom(r, t), "-", r.Settings.Ending(t)}
		if t.CPUMs > 0 {
			row[3] = result.Millis(t.CPUMs)
		}
		for _, caution := range r.Settings.Cautions(t) {
			row[4] += " " + caution
		}
		rows = append(rows, row)
	}
	if rows[1][2] == "" {
		for i, row := range rows {
			rows[i] = append(row[:2], row[3:]...)
		}
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "%s\nLimits: %s.\n\n", printable(report.Headline(r)), r.Settings.Limits())
	printTable(out, "", rows)
	if err := report.Save(dir, r); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nReport:", filepath.Join(dir, report.PageFile))
	return nil
}
