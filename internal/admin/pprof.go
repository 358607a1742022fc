package admin

import (
	"net/http"
	"net/http/pprof"
)

// addProfiles serves the runtime's profiles. The command line is left out, since a URL in it can hold a password.
func addProfiles(api *http.ServeMux) {
	api.HandleFunc("GET /debug/pprof/", pprof.Index)
	api.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	api.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
}
