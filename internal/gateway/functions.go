package gateway

import "graft/internal/functions"

// Functions returns what publishes stages to the workers of cut-over functions, and takes their reports.
func (g *Gateway) Functions() *functions.Hub { return g.functions }
