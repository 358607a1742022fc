#!/usr/bin/env bash
# Installs Tahoe-LAFS into .tools/tahoe, unless it is there. It has an environment of its own, since it needs
# older libraries than the other tools. Tahoe-LAFS and zfec are under the GPL, and are only ever run.
set -euo pipefail
cd "$(dirname "$0")/../.."

packages=(tahoe-lafs==1.20.0 'Twisted==24.11.*' 'pyOpenSSL==24.2.*' 'cryptography==43.*' 'cbor2==5.9.*' 'autobahn==24.4.*'
	'service-identity==24.2.*')
venv=.tools/tahoe
[ "$(cat $venv/installed 2>/dev/null)" = "${packages[*]}" ] && exit 0
scripts/need.sh gunicorn # brings Python's venv module
echo "need: installing into $venv: ${packages[*]}" >&2
python3 -m venv --clear $venv
$venv/bin/python -m pip install --quiet --disable-pip-version-check "${packages[@]}"
echo "${packages[*]}" >$venv/installed
