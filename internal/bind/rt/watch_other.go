//go:build !linux

package rt

// Bindings are for Linux. This only keeps the generator compiling elsewhere.
func watchHere(*Call) { malformed() }
