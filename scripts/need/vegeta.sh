#!/usr/bin/env bash
# Builds vegeta, the load generator that `graft ramp` is checked against, into .tools/bin.
set -euo pipefail
cd "$(dirname "$0")/../.."

module=github.com/tsenart/vegeta/v12
version=v12.13.0

if ! go version -m .tools/bin/vegeta 2>/dev/null | grep -F "$module	$version" >/dev/null; then
	echo "need: building vegeta $version into .tools/bin" >&2
	GOBIN=$PWD/.tools/bin go install "$module@$version"
fi
