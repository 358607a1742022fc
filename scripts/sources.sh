#!/usr/bin/env bash
# Usage: sources.sh GLOB...
#
# Lists the project's files whose name matches a GLOB, one a line. It does not
# ask git, so that it also works in an unpacked archive.
set -euo pipefail
cd "$(dirname "$0")/.."

names=(-false)
for glob in "$@"; do
	names+=(-o -name "$glob")
done
find . \( -name '.?*' -o -path ./bin \) -prune -o -type f \( "${names[@]}" \) -print | sort
