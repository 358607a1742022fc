#!/usr/bin/env bash
# Usage: build.sh DIR
#
# Builds the module beside the C SDK that `make sdk` left in DIR, against
# Debian's nginx-dev.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
sdk=$1/c
source=/usr/share/nginx/src

[ -e $source/conf_flags ] || { echo "nginx's headers are missing: install nginx-dev" >&2; exit 1; }

# configure writes the headers that say how nginx was built. It is slow, so they are kept for each release.
configured=$here/../.tools/nginx-$(cat $source/conf_flags $source/src/core/nginx.h | cksum | cut -d' ' -f1)
if [ ! -d "$configured" ]; then
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cp -r $source/. "$work"
	# shellcheck disable=SC1091 # It comes with nginx-dev, and sets NGX_CONF_FLAGS.
	. $source/conf_flags
	(cd "$work" && ./configure "${NGX_CONF_FLAGS[@]}" >log 2>&1) || { cat "$work/log" >&2; exit 1; }
	mkdir -p "$configured"
	cp "$work"/objs/*.h "$configured"
fi

headers=(-isystem "$configured")
for folder in core event event/modules event/quic os/unix http http/modules http/v2 http/v3; do
	headers+=(-isystem "$source/src/$folder")
done
# shellcheck disable=SC2016 # $ORIGIN is the loader's.
${CC:-cc} -std=gnu11 -O2 -Wall -Wextra -Werror -shared -fPIC -fno-plt "${headers[@]}" -I "$sdk/include" "$here"/*.c \
	-o "$sdk/lib/ngx_http_graft_flags_module.so" -L "$sdk/lib" -lgraft_flags -Wl,-rpath,'$ORIGIN'
