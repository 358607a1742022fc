// Package sdk holds the tests of the flag SDKs, the Optimizely drop-in and the nginx module, which share one build.
// build.sh makes the SDKs from internal/graftflags, and the drop-in from optimizely/.
package sdk
