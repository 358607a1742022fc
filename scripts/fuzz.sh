#!/usr/bin/env bash
# Usage: fuzz.sh TIME
#
# Fuzzes every target of the module in the current folder for TIME each.
# `go test -fuzz` takes only one target of one package at a time.
set -euo pipefail

packages=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)
for package in $packages; do
	listing=$(go test -list '^Fuzz' "$package")
	for target in $(echo "$listing" | sed -n '/^Fuzz/p'); do
		echo "fuzzing $package $target for $1" >&2
		go test -run '^$' -fuzz "^$target\$" -fuzzminimizetime 1x -fuzztime "$1" "$package"
	done
done
