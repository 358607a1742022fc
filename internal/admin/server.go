// Package admin is the admin API: its server, the client that commands use, and the reports that pass between them.
// The JSON of every exported type here is public.
package admin

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"graft/internal/config"
	"graft/internal/gateway"
)

// maxRequest bounds the body of a request to the API.
const maxRequest = 1 << 20

// Server is the admin port of a gateway.
type Server struct {
	listener net.Listener
	http     *http.Server
	gateway  *gateway.Gateway
	log      *slog.Logger
}

// Start answers for a gateway, and leaves word in its folder of where. With no address, that is config.DefaultAdmin if
// it is free, and any port on loopback if not.
func Start(address string, g *gateway.Gateway, folder *Folder, log *slog.Logger) (*Server, error) {
	l, err := net.Listen("tcp", cmp.Or(address, config.DefaultAdmin))
	if address == "" && errors.Is(err, syscall.EADDRINUSE) {
		l, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	s := &Server{listener: l, gateway: g, log: log}
	s.http = &http.Server{
		Handler:           s.handler(folder.token),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 2 * time.Minute,
		IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	if err := folder.publish(s.Address(), g.Addresses()); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	go func() { _ = s.http.Serve(l) }()
	return s, nil
}

// Address returns the bound address.
func (s *Server) Address() string { return s.listener.Addr().String() }

func (s *Server) handler(token string) http.Handler {
	api := http.NewServeMux()
	for pattern, handle := range s.routes() {
		api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			result, err := handle(r)
			reply(w, result, err)
		})
	}
	api.HandleFunc("GET /routes", s.registeredRoutes)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.Handle("/", authorize(token, http.MaxBytesHandler(api, maxRequest)))
	return mux
}

// Close lets the requests under way finish, for a moment, and releases the port.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.http.Shutdown(ctx)
	_ = s.http.Close()
	_ = s.listener.Close()
}

func authorize(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1 {
			w.Header().Set("WWW-Authenticate", `Bearer realm="graft"`)
			reply(w, nil, &Error{http.StatusUnauthorized, "this needs the token in " + tokenFile + ", in the data folder"})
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
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err != nil {
		refusal := &Error{http.StatusInternalServerError, err.Error()}
		errors.As(err, &refusal)
		w.WriteHeader(refusal.Status)
		result = refusal
	}
	_ = json.NewEncoder(w).Encode(result)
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
