package admin

import (
	"bufio"
	"encoding/json"
	"net/http"
)

// registeredRoutes answers as Gorouter's /routes does: an object from each URI to its endpoints. It is written as it is
// made, since a large table is tens of megabytes.
func (s *Server) registeredRoutes(w http.ResponseWriter, _ *http.Request) {
	setJSON(w)
	out, separator := bufio.NewWriter(w), ""
	_ = out.WriteByte('{')
	for uri, endpoints := range s.gateway.RegisteredRoutes() {
		key, _ := json.Marshal(uri)
		value, _ := json.Marshal(endpoints)
		if _, err := out.WriteString(separator + string(key) + ":" + string(value)); err != nil {
			return
		}
		separator = ","
	}
	_, _ = out.WriteString("}\n")
	_ = out.Flush()
}
