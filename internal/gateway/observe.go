package gateway

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"time"

	"graft/internal/config"
	"graft/internal/sock"
)

const (
	// maxUnwritten is how many bytes of lines may wait for a slow log. Further lines are dropped and counted.
	maxUnwritten   = 8 << 20
	accessInterval = 100 * time.Millisecond
	// accessPatience is how long a stop waits for the last lines to be written.
	accessPatience = 2 * time.Second
)

var errLogBlocked = errors.New("the log takes lines more slowly than they come")

// accessLog writes a line of JSON for each request, from a goroutine of its own so that no request waits for it.
type accessLog struct {
	stdout  io.Writer
	trouble trouble
	stop    chan struct{}
	done    chan struct{}

	mu      sync.Mutex
	lines   []byte
	to      io.Writer
	retired []*os.File // to be closed by the writer, which may be using one
}

// redirect sends further lines to a place from the configuration. A file is opened anew, so a reload follows rotation.
func (a *accessLog) redirect(place string) error {
	var to io.Writer
	switch place {
	case "":
		return nil // requests under way may still have a line for the old place
	case "stdout":
		to = struct{ io.Writer }{a.stdout} // never taken for a file of ours
	default:
		f, err := os.OpenFile(place, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
		if err != nil {
			return err
		}
		to = f
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if old, ok := a.to.(*os.File); ok {
		a.retired = append(a.retired, old)
	}
	if a.to = to; a.stop == nil {
		a.stop, a.done = make(chan struct{}), make(chan struct{})
		go a.run()
	}
	return nil
}

func (a *accessLog) add(line []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.lines)+len(line) > maxUnwritten {
		a.trouble.note(errLogBlocked)
		return
	}
	a.lines = append(a.lines, line...)
}

func (a *accessLog) run() {
	defer close(a.done)
	ticker := time.NewTicker(accessInterval)
	defer ticker.Stop()
	var lines []byte
	for running := true; running; {
		select {
		case <-a.stop:
			running = false
		case <-ticker.C:
		}
		a.mu.Lock()
		to, retired := a.to, a.retired
		lines, a.lines, a.retired = a.lines, lines[:0], nil
		a.mu.Unlock()
		if len(lines) > 0 {
			if _, err := to.Write(lines); err != nil {
				a.trouble.note(err)
			}
		}
		if last, ok := to.(*os.File); ok && !running {
			retired = append(retired, last)
		}
		for _, f := range retired {
			_ = f.Close()
		}
	}
}

func (a *accessLog) close(log *slog.Logger) {
	if a.stop == nil {
		return
	}
	close(a.stop)
	select {
	case <-a.done:
	case <-time.After(accessPatience):
		log.Warn("the access log is blocked, and its last lines are lost")
	}
}

// logAccess is stage 9. The query is left out, since it often holds credentials.
func (x *exchange) logAccess() {
	b := time.Now().UTC().AppendFormat(append(x.line[:0], `{"time":"`...), "2006-01-02T15:04:05.000Z")
	b = append(x.appendCaller(append(b, `","client":"`...)), '"')
	b = appendText(append(b, `,"method":`...), x.request.Method)
	b = appendText(append(b, `,"host":`...), x.request.Host)
	if b = append(b, `,"path":`...); x.route != nil && x.route.Secret {
		b = appendText(b, x.route.Path.String())
	} else {
		b = appendText(b, x.rawPath)
	}
	b = strconv.AppendInt(append(b, `,"status":`...), int64(x.status), 10)
	b = strconv.AppendInt(append(b, `,"bytes":`...), x.size, 10)
	b = strconv.AppendBool(append(b, `,"whole":`...), x.whole)
	b = strconv.AppendFloat(append(b, `,"ms":`...), float64((sock.Now()-x.began).Microseconds())/1000, 'f', -1, 64)
	if x.target != nil {
		b = appendText(append(b, `,"upstream":`...), x.target.Settings().Name)
	}
	if x.side != "" {
		b = appendText(append(b, `,"migration":`...), x.route.Migration.Name)
		b = appendText(append(b, `,"side":`...), x.side)
	}
	x.line = append(b, "}\n"...)
	x.gateway.observer.access.add(x.line)
}

// appendText appends a JSON string. Bytes that are not printable ASCII are percent-encoded, as they would be in a URL.
func appendText[T string | []byte](b []byte, text T) []byte {
	const hex = "0123456789ABCDEF"
	b = append(b, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c < ' ' || c > '~':
			b = append(b, '%', hex[c>>4], hex[c&15])
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		default:
			b = append(b, c)
		}
	}
	return append(b, '"')
}

// observer is the gateway's logs, metrics and traces.
type observer struct{ access accessLog }

// observed is what an exchange keeps for them, from one request to the next.
type observed struct {
	began time.Duration
	line  []byte
}

// configure puts a configuration in force, at the start and on each reload. After an error nothing has changed.
func (g *Gateway) configureObserver(c *config.Config) error {
	g.observer.access.stdout = g.env.Stdout
	return g.observer.access.redirect(c.AccessLog)
}

func (g *Gateway) closeObserver() { g.observer.access.close(g.log) }

// tickObserver is called once a second, off the path of requests.
func (g *Gateway) tickObserver() {
	g.observer.access.trouble.report(g.log, "access log lines were lost")
}

// observeBegin is called when a request begins to arrive.
func (x *exchange) observeBegin() {
	if x.plan.AccessLog != "" {
		x.began = sock.Now()
	}
}

// observeRewrite is called once before a request is sent to any upstream, to add request ids and trace context.
func (x *exchange) observeRewrite() {}

// end is stage 9.
func (x *exchange) end() {
	if x.plan.AccessLog != "" {
		x.logAccess()
	}
}
