#!/usr/bin/env bash
# Usage: pack.sh GRAFT OS/ARCH BINARY FOLDER
#
# Packs BINARY into an archive in FOLDER, and for Linux into a .deb too. GRAFT is the same version for this machine: it
# writes the completions, the schema and the starter file. LEVEL is the compression, from 1 to 9.
set -euo pipefail
umask 022

graft=$1 os=${2%/*} arch=${2#*/} binary=$3 out=$4
here=$(dirname "$0")
level=${LEVEL:-9}
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(date +%s)}
read -r _ version _ < <("$graft" version)
[ "$version" != devel ] || version=v0.0.0-devel
version=${version#v}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

name=graft_${version}_${os}_$arch
tree=$work/$name
mkdir -p "$tree/completions" "$tree/docs"
install -m 755 "$binary" "$tree/graft"
install -m 644 "$here/../README.md" "$tree"
install -m 644 "$here"/../docs/*.* "$tree/docs"
[ "$os" != linux ] || install -D -m 644 "$here/graft.service" "$tree/dist/graft.service"
"$graft" init --schema >"$tree/graft.schema.json"
"$graft" completion bash >"$tree/completions/graft.bash"
"$graft" completion zsh >"$tree/completions/_graft"
"$graft" completion fish >"$tree/completions/graft.fish"
"$here/licenses.sh" "$binary" >"$tree/THIRD-PARTY.txt"
tar -c -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" "$name" | gzip -n "-$level" >"$out/$name.tar.gz"

[ "$os" = linux ] || exit 0

root=$work/deb
put() { install -D -m "${3:-644}" "$1" "$root/$2"; }
put "$tree/graft" usr/bin/graft 755
put "$tree/graft.schema.json" usr/share/graft/graft.schema.json
put "$tree/completions/graft.bash" usr/share/bash-completion/completions/graft
put "$tree/completions/_graft" usr/share/zsh/vendor-completions/_graft
put "$tree/completions/graft.fish" usr/share/fish/vendor_completions.d/graft.fish
put "$tree/THIRD-PARTY.txt" usr/share/doc/graft/copyright
cp -r "$tree/README.md" "$tree/docs" "$root/usr/share/doc/graft"
sed 's|/usr/local/bin/|/usr/bin/|' "$here/graft.service" | put /dev/stdin lib/systemd/system/graft.service
"$graft" init -c "$work/graft.yaml" >/dev/null
sed -e 's|^data: .*|data: /var/lib/graft|' -e '1s|=|=/usr/share/graft/|' "$work/graft.yaml" | put /dev/stdin etc/graft/graft.yaml

# To dpkg a tilde sorts before nothing, as a dash does in Go's versions.
version=${version//-/\~}
[ "$arch" != arm ] || arch=armhf
size=$(find "$root" -type f -printf '%s\n' | awk '{ kb += int(($1 + 1023) / 1024) } END { print kb }')
(cd "$root" && find lib usr -type f | LC_ALL=C sort | xargs md5sum) | put /dev/stdin DEBIAN/md5sums
sed -e "s|@VERSION@|$version|" -e "s|@ARCH@|$arch|" -e "s|@SIZE@|$size|" "$here/deb/control" | put /dev/stdin DEBIAN/control
echo /etc/graft/graft.yaml | put /dev/stdin DEBIAN/conffiles
for script in postinst prerm postrm; do
	put "$here/deb/$script.sh" "DEBIAN/$script" 755
done
dpkg-deb --root-owner-group -Zgzip "-z$level" --build "$root" "$out/graft_${version}_$arch.deb" >/dev/null
