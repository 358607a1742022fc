// Command httpbin is graft's demo: it moves part of a real Python service to its
// real Go port. Run it with `make demo`.
//
// The service is httpbin, under gunicorn. The port is go-httpbin, which was
// written independently of graft. The demo:
//
//  1. starts both on loopback, with graft in front and everything in shadow;
//  2. sends varied traffic, and prints where the two disagree;
//  3. gives /uuid a migration of its own and moves it to Go under load;
//  4. lets the guard promote /uuid and /user-agent on evidence;
//  5. brings clients that the port answers wrongly, and sees the guard roll back.
//
// With -watch it takes its time, to be followed in the dashboard, and stays until Ctrl-C.
//
// It is also graft's end-to-end test, and exits 1 if anything that it claims is untrue.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const nextSteps = `Put graft in front of your service and its Go port, and send it your traffic. The
service keeps answering, and only GET, HEAD and OPTIONS are also sent to the port.

  %[1]s serve --legacy http://127.0.0.1:5000 --go http://127.0.0.1:6000 \
      --listen 127.0.0.1:8080 --key header:X-User-Id

Then, in the same folder:

  %[1]s status          how well each endpoint agrees, and which are ready
  %[1]s diffs all       the differences by cause, with a curl line for each
  %[1]s status --yaml   the configuration that moves the ready endpoints
  %[1]s move NAME 5%%    Go answers 5%% of users; then more, then done
  %[1]s rollback NAME   your service answers everyone again
  %[1]s dashboard       a link to all this in a browser

This demo's configuration is examples/httpbin/graft.yaml.tmpl.
`

func main() {
	binary := flag.String("graft", "graft", "the graft `program`")
	watch := flag.Bool("watch", false, "go slowly enough to follow in the dashboard, and stay until Ctrl-C")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, *binary, *watch)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string, watch bool) (err error) {
	limit, dwell := 5*time.Minute, time.Second
	if watch {
		limit, dwell = time.Hour, 15*time.Second
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("its %v are up", limit))
	defer cancel()
	dir, err := os.MkdirTemp("", "graft-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	heading("1. A Python service, its Go port, and graft in front")
	python, pythonAddr, err := startPython(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = python.stop(err) }()
	port := startPort()
	defer port.Close()
	g, err := startGraft(ctx, binary, dir, pythonAddr, port.Listener.Addr().String())
	if err != nil {
		return err
	}
	defer func() { err = g.server.stop(err) }()
	fmt.Printf("  httpbin (gunicorn)  http://%s\n  go-httpbin          %s\n  graft               %s\n", pythonAddr, port.URL, g.url(""))
	link, err := g.link(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("  dashboard           %s\n", link)

	heading("2. Shadow: Python answers, and Go's answers are compared with its own")
	if err := survey(ctx, g, port); err != nil {
		return err
	}

	heading("3. Move /uuid to Go, under load")
	if err := moveUUID(ctx, g); err != nil {
		return err
	}

	heading("4. The guard promotes /uuid and /user-agent on evidence")
	g.settings.Dwell = dwell
	if err := armGuard(ctx, g); err != nil {
		return err
	}
	crowd, calling := startCrowd(ctx, g)
	defer crowd.stop()
	// When a request fails, all that is under way fails too, and the request is the reason.
	if err := promote(calling, g); err != nil {
		return cmp.Or(context.Cause(calling), err)
	}
	if watch {
		pause(calling, dwell)
	}

	heading("5. A wrong answer with status 200, and the guard rolls back")
	if err := garble(calling, g, crowd); err != nil {
		return cmp.Or(context.Cause(calling), err)
	}

	heading("6. Now with your own service")
	fmt.Printf(nextSteps, binary)
	if !watch {
		fmt.Println("To follow it in the dashboard: make demo DEMO=-watch")
		return context.Cause(calling)
	}
	fmt.Printf("\nThe users keep calling until Ctrl-C, or for an hour. The dashboard:\n\n  %s\n", link)
	if <-calling.Done(); ctx.Err() != nil {
		return nil
	}
	return context.Cause(calling)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func heading(text string) { fmt.Printf("\n== %s ==\n\n", text) }
