#!/usr/bin/env bash
# Installs PyJWT into .tools/venv, unless it is there. RSA and EC keys take its crypto extra.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=2.15.1
venv=.tools/venv
compgen -G "$venv/lib/python*/site-packages/[pP]y[jJ][wW][tT]-$version.dist-info" >/dev/null && exit 0
scripts/need.sh gunicorn # makes the environment
echo "need: installing into $venv: PyJWT $version" >&2
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check "PyJWT[crypto]==$version"
