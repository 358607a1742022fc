// Package admin is the admin API: its server, the client that commands use, and the reports that pass between them.
// The JSON of every exported type here is public.
package admin

import (
	"cmp"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"graft/internal/config"
	"graft/internal/gateway"
)

const (
	// maxRequest bounds the body of a request to the API.
	maxRequest = 1 << 20
	// maxConnections keeps callers of the open paths from taking the descriptors that traffic needs.
	maxConnections = 128
	closePatience  = 2 * time.Second
)

// Server is the admin port of a gateway.
type Server struct {
	listener net.Listener
	http     *http.Server
	gateway  *gateway.Gateway
	folder   *Folder
	log      *slog.Logger

	served   chan struct{} // closed when no more connections are accepted
	open     atomic.Int64  // connections
	draining atomic.Bool
	handover handover
	process  processMetrics
}

// Listen binds the admin port. With no address, that is config.DefaultAdmin if it is free, and any port on loopback if not.
func Listen(address string) (net.Listener, error) {
	l, err := net.Listen("tcp", cmp.Or(address, config.DefaultAdmin))
	if address == "" && errors.Is(err, syscall.EADDRINUSE) {
		l, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	return l, nil
}

// Start answers for a gateway on a listener, which it takes, and leaves word in its folder of where.
func Start(l net.Listener, g *gateway.Gateway, folder *Folder, log *slog.Logger) (*Server, error) {
	s := &Server{listener: l, gateway: g, folder: folder, log: log, served: make(chan struct{})}
	s.http = &http.Server{
		Handler: s.handler(folder.token), ConnState: s.track,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 2 * time.Minute,
		IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	if err := s.publish(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	go func() {
		defer close(s.served)
		_ = s.http.Serve(l)
	}()
	return s, nil
}

func (s *Server) publish() error { return s.folder.publish(s.Address(), s.gateway.Addresses()) }

// Address returns the bound address.
func (s *Server) Address() string { return s.listener.Addr().String() }

func (s *Server) handler(token string) http.Handler {
	api := http.NewServeMux()
	routes := s.routes()
	routes["GET "+LockoutsPath], routes["POST "+LiftPath] = s.lockouts, s.lift
	for pattern, handle := range routes {
		api.Handle(pattern, s.handover.await(pattern, func(w http.ResponseWriter, r *http.Request) {
			result, err := handle(r)
			reply(w, result, err)
		}))
	}
	api.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		reply(w, nil, &Error{http.StatusNotFound, fmt.Sprintf("the API has no %s %s", r.Method, r.URL.Path)})
	})
	api.HandleFunc("GET /routes", s.registeredRoutes)
	addProfiles(api)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", s.health)
	mux.Handle("GET /metrics", s.metrics())
	s.addDashboard(mux, token, api)
	s.addOFREP(mux, s.folder.ofrepToken)
	mux.Handle("/", authorize(token, tokenFile, http.MaxBytesHandler(api, maxRequest)))
	return mux
}

// Drain makes /health fail from now on. All else goes on working.
func (s *Server) Drain() { s.draining.Store(true) }

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if s.draining.Load() {
		http.Error(w, "draining", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

func (s *Server) track(c net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if s.open.Add(1) > maxConnections {
			_, _ = io.WriteString(c, "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
			_ = c.Close()
		}
	case http.StateClosed, http.StateHijacked:
		s.open.Add(-1)
	}
}

// Close releases the port, and gives the connections that it has a moment to finish. http.Server.Shutdown would drop a
// request that has been accepted and not yet read.
func (s *Server) Close() {
	_ = s.listener.Close()
	<-s.served
	s.http.SetKeepAlivesEnabled(false)
	for end := time.Now().Add(closePatience); s.open.Load() > 0 && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
	_ = s.http.Close()
}

func authorize(token, file string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1 {
			w.Header().Set("WWW-Authenticate", `Bearer realm="graft"`)
			reply(w, nil, &Error{http.StatusUnauthorized, "this needs the token in " + file + ", in the data folder"})
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Error is a request that the API refused or could not carry out.
type Error struct {
	Status int    `json:"-"`
	Text   string `json:"error"`
}

func (e *Error) Error() string { return e.Text }

func reply(w http.ResponseWriter, result any, err error) {
	status := http.StatusOK
	if err != nil {
		refusal := &Error{http.StatusInternalServerError, err.Error()}
		errors.As(err, &refusal)
		status, result = refusal.Status, refusal
	}
	replyWith(w, status, result)
}

func replyWith(w http.ResponseWriter, status int, result any) {
	setJSON(w)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(result)
}

func setJSON(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

// decode reads a request's JSON. No body is an empty object.
func decode(r *http.Request, to any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(to); err != nil && !errors.Is(err, io.EOF) {
		return &Error{http.StatusBadRequest, "the request's JSON: " + err.Error()}
	}
	return nil
}
