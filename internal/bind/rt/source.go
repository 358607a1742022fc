package rt

import "embed"

// Source is this package, for the generator, which leaves out this file and the tests.
//
//go:embed *.go
var Source embed.FS
