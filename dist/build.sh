#!/usr/bin/env bash
# Usage: build.sh FOLDER [OS/ARCH...]
#
# Makes a release in FOLDER: an archive for each platform, a .deb for each of Linux, and SHA256SUMS.
# Go takes the version from git. One commit and one toolchain always give the same bytes.
set -euo pipefail
umask 022

mkdir -p "${1:?usage: build.sh FOLDER [OS/ARCH...]}"
out=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 linux/arm darwin/amd64 darwin/arm64
cd "$(dirname "$0")/.."

SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/release"

# build OS/ARCH leaves the binary at $work/OS/ARCH. ARMv6 code runs on every Raspberry Pi, and on all of Debian's armhf.
build() {
	[ ! -e "$work/$1" ] || return 0
	echo "building for $1" >&2
	CGO_ENABLED=0 GOOS=${1%/*} GOARCH=${1#*/} GOARM=6 go build -buildvcs=true -trimpath -ldflags='-s -w' -o "$work/$1" ./cmd/graft
}

host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
build "$host"
for platform in "$@"; do
	build "$platform"
	dist/pack.sh "$work/$host" "$platform" "$work/$platform" "$work/release"
done

(cd "$work/release" && sha256sum graft_* >SHA256SUMS)
rm -f "$out"/graft_*.tar.gz "$out"/graft_*.deb
mv "$work"/release/* "$out"
cat "$out/SHA256SUMS"
