#!/usr/bin/env bash
# Usage: need.sh TOOL...
#
# Installs each TOOL that is missing, and says so. Go and Python tools are pinned
# here and go under .tools, without root. The rest are Debian packages.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin

golangci_version=2.15.0
venv=.tools/venv

debian=()
python=()
scripted=()
golangci=false

say() { echo "need: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

want_debian() { have "$1" || debian+=("$2"); }

want_python() {
	compgen -G "$venv/lib/python*/site-packages/${1//-/_}-$2.dist-info" >/dev/null || python+=("$1==$2")
}

want() {
	case $1 in
	ab) want_debian ab apache2-utils ;;
	cc) want_debian cc build-essential ;; # The race detector links with cgo.
	chromium | curl | haproxy | jq | memcached | nats-server | redis-server | shellcheck | wrk) want_debian "$1" "$1" ;;
	c++) want_debian g++ build-essential ;;
	pkg-config) want_debian pkg-config pkg-config ;;
	python-headers)
		python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null || debian+=(python3-dev)
		;;
	system-python-headers) [ -x /usr/bin/python3-config ] || debian+=(python3-dev) ;; # for a user with a plain PATH
	dpkg-deb) want_debian dpkg-deb dpkg ;;
	systemd-analyze) want_debian systemd-analyze systemd ;;
	h2load) want_debian h2load nghttp2-client ;;
	musl) want_debian musl-gcc musl-tools ;;
	nginx) want_debian nginx nginx-light ;;
	nginx-dev) [ -e /usr/share/nginx/src/conf_flags ] || debian+=(nginx-dev) ;;
	perlcritic) want_debian perlcritic libperl-critic-perl ;;
	promtool) want_debian promtool prometheus ;;
	server-starter) want_debian start_server libserver-starter-perl ;;
	memcached-fast) perl -MCache::Memcached::Fast -e1 2>/dev/null || debian+=(libcache-memcached-fast-perl) ;;
	json-xs) perl -MJSON::XS -e1 2>/dev/null || debian+=(libjson-xs-perl) ;;
	java) want_debian java default-jre-headless ;;
	maven) want_debian mvn maven ;;
	optimizely-sdk) want_python optimizely-sdk 5.7.0 ;;
	starlet) perl -MStarlet -e1 2>/dev/null || debian+=(starlet) ;;
	gunicorn) want_python gunicorn 27.0.1 ;;
	httpbin) want_python httpbin 0.10.4 ;;
	mypy) want_python mypy 2.5.0 ;;
	ruff) want_python ruff 0.17.8 ;;
	golangci-lint)
		[ "$(.tools/bin/golangci-lint version --short 2>/dev/null)" = $golangci_version ] || golangci=true
		;;
	*)
		# A tool with a longer recipe has a script of its own, which does nothing if the tool is there.
		[ -x "scripts/need/$1.sh" ] || die "no recipe for $1"
		scripted+=("$1")
		;;
	esac
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Debian starts a server as soon as it is installed, and again at each boot. The
# project runs its own copies on loopback, so both are turned off for the servers
# that this script brings. A policy that the machine already has is left alone.
install_debian() {
	local policy=/usr/sbin/policy-rc.d package
	have apt-get || die "missing, by their Debian names: $*. Install them with this system's package manager and run again."
	[ "$(id -u)" = 0 ] || have sudo || die "missing: $*. As root, run: apt-get install $*"

	say "installing Debian packages: $*"
	if [ ! -e $policy ]; then
		# shellcheck disable=SC2064 # $policy is out of scope when the trap runs.
		trap "as_root rm -f $policy" EXIT
		printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
		as_root chmod 755 $policy
	fi
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
	for package in "$@"; do
		case $package in
		nginx-light | haproxy | memcached | nats-server | prometheus | redis-server)
			if have systemctl; then as_root systemctl -q disable "${package%-light}" || true; fi
			;;
		esac
	done
}

install_python() {
	have python3 || die "python3 is missing. Install Python 3 and run again."
	if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
		# Debian ships the venv module's installer apart from Python.
		python3 -c 'import ensurepip' 2>/dev/null || install_debian python3-venv
		python3 -m venv --clear $venv
	fi
	say "installing into $venv: $*"
	"$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

for tool in "$@"; do
	want "$tool"
done
[ ${#debian[@]} = 0 ] || install_debian "${debian[@]}"
[ ${#python[@]} = 0 ] || install_python "${python[@]}"
for tool in "${scripted[@]}"; do
	"scripts/need/$tool.sh"
done
if $golangci; then
	say "building golangci-lint $golangci_version into .tools/bin (a few minutes, once)"
	GOBIN=$PWD/.tools/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version
fi
