package admin

import (
	"cmp"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
)

// handover keeps the API from writing findings, as even a status does, once a successor has read them from the store.
type handover struct {
	// gate is locked from HandOver until its outcome is known.
	gate      sync.RWMutex
	successor http.Handler
}

// await makes a request wait for the outcome of an upgrade, and then has the process that is serving answer it. A
// rollback never waits: it reaches every process through the store.
func (h *handover) await(pattern string, handle http.HandlerFunc) http.HandlerFunc {
	if strings.HasSuffix(pattern, "/rollback") {
		return handle
	}
	return func(w http.ResponseWriter, r *http.Request) {
		h.gate.RLock()
		defer h.gate.RUnlock()
		if h.successor != nil {
			h.successor.ServeHTTP(w, r)
		} else {
			handle(w, r)
		}
	}
}

// HandOver holds requests back while a new process starts. HandedOver or Resume must follow.
func (s *Server) HandOver() { s.handover.gate.Lock() }

// HandedOver leaves the port and the folder to the new process, and passes it the requests that were held back. Close
// must still follow.
func (s *Server) HandedOver() {
	_ = s.listener.Close()
	<-s.served
	s.folder.Release()
	address, _, err := find(s.folder.dir)
	s.handover.successor = &httputil.ReverseProxy{
		Transport: direct.Transport,
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", address },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, unanswered error) {
			reply(w, nil, &Error{http.StatusBadGateway, "the upgraded gateway: " + cmp.Or(err, unanswered).Error()})
		},
	}
	s.handover.gate.Unlock()
}

// Resume undoes HandOver, once the new process has failed and ended. That may have left its own word in the folder.
func (s *Server) Resume() error {
	defer s.handover.gate.Unlock()
	return s.publish()
}
