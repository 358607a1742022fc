#!/bin/sh
# A new installation starts nothing, since its file names no real service yet. A gateway that is running hands its
# sockets to the new binary, and serves on if that cannot start.
set -e
[ "$1" = configure ] || exit 0

getent passwd graft >/dev/null || adduser --quiet --system --group --home /var/lib/graft --no-create-home graft
if systemctl daemon-reload 2>/dev/null && systemctl --quiet is-active graft.service; then
	systemctl kill --kill-who=main --signal=USR2 graft.service || true
fi
