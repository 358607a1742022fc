// Command httpbin is graft's demo: it moves part of a real Python service to its
// real Go port. Run it with `make demo`.
//
// The service is httpbin, under gunicorn. The port is go-httpbin, which was
// written independently of graft. The demo:
//
//  1. starts both on loopback, with graft in front and everything in shadow;
//  2. sends varied traffic, and prints where the two disagree;
//  3. gives /uuid a migration of its own and moves it to Go under load.
//
// It is also graft's end-to-end test, and exits 1 if anything that it claims is untrue.
package main

import (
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

This demo's configuration is examples/httpbin/graft.yaml.tmpl.
`

func main() {
	binary := flag.String("graft", "graft", "the graft `program`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, *binary)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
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

	heading("2. Shadow: Python answers, and Go's answers are compared with its own")
	if err := survey(ctx, g, port); err != nil {
		return err
	}

	heading("3. Move /uuid to Go, under load")
	if err := moveUUID(ctx, g); err != nil {
		return err
	}

	heading("4. Now with your own service")
	fmt.Printf(nextSteps, binary)
	return nil
}

func heading(text string) { fmt.Printf("\n== %s ==\n\n", text) }
