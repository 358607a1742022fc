#!/bin/sh
# An upgrade stops nothing.
set -e
[ "$1" = remove ] || exit 0

systemctl --quiet disable --now graft.service 2>/dev/null || true
