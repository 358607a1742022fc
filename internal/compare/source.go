package compare

import "embed"

// Source is the code that compares, for programs that are built outside this module. It leaves out this file, and what
// only the gateway needs.
//
//go:embed applied.go ascii.go compare.go display.go echo.go fold.go id.go json.go number.go path.go repeats.go rule.go
//go:embed stored.go text.go time.go trail.go unordered.go value.go walk.go watch.go
var Source embed.FS
