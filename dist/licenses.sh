#!/usr/bin/env bash
# Usage: licenses.sh BINARY
#
# Prints the licences and notices of Go and of each module in BINARY. Most of them ask to go wherever a binary does.
set -euo pipefail
cd "$(dirname "$0")/.."

echo "graft contains the following software."
{
	echo "Go $(go env GOROOT)"
	go version -m "$1" | awk '$1 == "dep" { print $2 }' | xargs go list -m -f '{{.Path}}@{{.Version}} {{.Dir}}'
} | while read -r module folder; do
	printf '\n==== %s ====\n\n' "$module"
	find -H "$folder" -maxdepth 1 -type f \( -iname '*licen[sc]e*' -o -iname 'copying*' -o -iname 'notice*' \) | LC_ALL=C sort | xargs -r -d '\n' cat
done
