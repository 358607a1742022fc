#!/usr/bin/env bash
# Runs every linter on all code of its language, and fails at the end if any
# complained. `make lint` installs the linters and puts them on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

# As in unit.sh, whose part of Go's cache this shares.
GOFLAGS="$(go env GOFLAGS) -trimpath"
export GOFLAGS

status=0

# lint COMMAND GLOB... runs COMMAND on the matching files, if there are any. It leaves out the paths that match $except.
lint() {
	local command=$1 files
	shift
	files=$(scripts/sources.sh "$@" | sed "\#${except:-^$}#d")
	[ -n "$files" ] || return 0
	echo "$command" >&2
	# shellcheck disable=SC2086 # COMMAND holds its own flags.
	tr '\n' '\0' <<<"$files" | xargs -0 $command || status=1
}

lint 'gofmt -s -d' '*.go'
scripts/each-module.sh go vet ./... || status=1
scripts/each-module.sh golangci-lint run --config "$PWD/.golangci.yml" ./... || status=1

lint 'ruff check --quiet' '*.py' '*.pyi'
lint 'ruff format --quiet --diff' '*.py' '*.pyi'
# Tests need no types, and many import modules that are generated.
except='/testdata/' lint 'mypy --strict --no-error-summary' '*.py'

lint 'perlcritic --quiet' '*.pl' '*.pm' '*.psgi' '*.t'
lint 'shellcheck .ci/run' '*.sh'

exit $status
