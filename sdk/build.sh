#!/usr/bin/env bash
# Usage: build.sh GRAFT DIR
#
# Builds the C, Perl and Python SDKs into DIR with the program GRAFT, and the
# Optimizely drop-in beside the C one.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
graft=$1 out=$2

"$graft" bind "graft_flags=$here/internal/graftflags" "graft_flags_hosts=$here/internal/hosts" --lang c,perl,python -o "$out"

install -D -m 644 "$here/optimizely/optimizely-sdk.h" "$out/c/include/optimizely/optimizely-sdk.h"
# shellcheck disable=SC2016 # $ORIGIN is the loader's.
${CC:-cc} -std=gnu11 -O2 -Wall -Wextra -Werror -shared -fPIC -pthread -I "$out/c/include" "$here"/optimizely/*.c \
	-o "$out/c/lib/liboptimizely-sdk.so" -L "$out/c/lib" -lgraft_flags \
	-Wl,-soname,liboptimizely-sdk.so,-z,nodelete,-z,defs,-rpath,'$ORIGIN'
