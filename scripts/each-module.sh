#!/usr/bin/env bash
# Usage: each-module.sh COMMAND [ARG...]
#
# Runs COMMAND in every Go module of the project, and fails if any run does.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
for file in $(scripts/sources.sh go.mod | grep -v /testdata/); do
	module=$(dirname "$file")
	echo "$module: $*" >&2
	(cd "$module" && "$@") || status=1
done
exit $status
