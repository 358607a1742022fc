package gateway

import (
	"graft/internal/migration"
	"graft/internal/stage"
)

// declined reports whether Go's answer leaves the request to legacy, and if so ends the call to Go as if it had not been made.
func (x *exchange) declined(m *moving) bool {
	if x.call.Response.Status != m.config.Declines || !x.options.Harmless || !x.upload.Rewind() {
		return false
	}
	for x.call.Ready() { // a connection is kept only once its answer has been read
		if _, err := x.call.Next(); err != nil {
			break
		}
	}
	x.call.Close()
	x.judged.Sides[stage.GoSide] = migration.Attempt{}
	x.dropPair(migration.SkipDeclined)
	return true
}
