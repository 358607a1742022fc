package admin

import "net/http"

func (s *Server) registeredRoutes(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }
