package view

import "embed"

// Source is the package's code, but for this file, for generated tests to carry.
//
//go:embed cbor.go html.go markup.go protobuf.go view.go
var Source embed.FS
