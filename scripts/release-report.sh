#!/usr/bin/env bash
# Usage: release-report.sh [REV [FLAG...]]
#
# Builds an earlier commit in a temporary folder, and compares its headroom with that of bin/graft. The FLAGs are those of
# bin/bench. With no REV it is the last tag before this build, or else the previous commit.
set -euo pipefail
cd "$(dirname "$0")/.."

rev=${1:-}
if [ -z "$rev" ]; then
	# With changes in the tree, HEAD is itself an earlier build.
	rev=HEAD
	! git diff --quiet HEAD || rev=HEAD^
	rev=$(git describe --tags --abbrev=0 $rev 2>/dev/null || echo $rev)
fi
if ! commit=$(git rev-parse --quiet --verify --short --end-of-options "$rev^{commit}"); then
	echo "release-report: $rev is no commit of this clone; name one with REV=" >&2
	exit 2
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo "release-report: building $rev ($commit)" >&2
git archive "$commit" | tar -x -C "$work"
CGO_ENABLED=0 go build -C "$work" -trimpath -o "$work/graft-$commit" ./cmd/graft
bin/bench -earlier "$work/graft-$commit" "${@:2}"
