//go:build !amd64

package registry

func prefetch(*uint8, *slot) {}
