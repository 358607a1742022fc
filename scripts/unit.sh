#!/usr/bin/env bash
# Runs the tests of every module, and lists the slowest packages. `make unit`
# installs what they need, and puts it on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

# The tests of these packages drive compilers and other programs, which the race
# detector cannot see into, and it makes them several times slower. The tests of
# cmd/graft run the generator of bindings under it.
plain=(graft/internal/bind graft/internal/bind/forktest graft/sdk graft/examples/shop graft/tests/porting)
# These take longest, so they start first.
first=(graft/internal/gateway graft/cmd/graft)

# Without -trimpath, Go's cache is keyed on the folder, and a new clone or a test's own module is compiled afresh.
GOFLAGS="$(go env GOFLAGS) -trimpath"
export GOFLAGS

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# scripts/lint.sh runs go vet.
run() { go test -count=1 -vet=off "$@" | sed -u '/\[no test files\]$/d' | tee -a "$logs/all"; }

# Each half goes on to the other modules when it is done, and takes those that the other has not.
other_modules() {
	local status=0 file
	for file in $(scripts/sources.sh go.mod | grep -v -e /testdata/ -e '^./go.mod$'); do
		if mkdir "$logs/${file//\//_}" 2>/dev/null; then
			(cd "$(dirname "$file")" && run -race ./...) || status=1
		fi
	done
	return $status
}

with_race() {
	local status=0 others
	mapfile -t others < <(go list -e ./... | grep -vxF "$(printf '%s\n' "${plain[@]}")")
	# Many tests wait for a timeout, so one more runs at once than there are cores.
	run -race -parallel $(($(nproc) + 1)) "${first[@]}" "${others[@]}" || status=1
	other_modules && return $status
}

without_race() {
	local status=0
	run -p $((($(nproc) + 1) / 2)) "${plain[@]}" || status=1
	other_modules && return $status
}

status=0
# Both run at once. A pipeline, unlike a job in the background, ends on Ctrl-C.
{ without_race >&3 | with_race; } 3>&1 || status=1

# The race detector allocates, so tests named Alloc run once more without it.
mapfile -t counted < <(scripts/sources.sh '*_test.go' | xargs grep -l '^func Test.*Alloc' | xargs dirname | sort -u)
run -run Alloc "${counted[@]}" || status=1

echo "The slowest packages, of $SECONDS s in all:"
awk '$1 ~ /^(ok|FAIL)$/ && $3 ~ /s$/ { printf "%6.0f s  %s\n", $3, $2 }' "$logs/all" | sort -rn | sed -n 1,10p
grep '^FAIL.' "$logs/all" >&2 || true
exit $status
