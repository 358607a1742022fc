#!/bin/sh
# Even a purge leaves /var/lib/graft and its user: a hold that was forgotten would send callers back to a faulty port.
set -e
[ "$1" = remove ] || exit 0

systemctl daemon-reload 2>/dev/null || true
