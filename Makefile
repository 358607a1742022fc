# Tools that are not part of Go, Python or Debian are installed under .tools.
# Debian keeps nginx, haproxy and nats-server in /usr/sbin, which a user's PATH leaves out.
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/venv/bin:$(PATH):/usr/sbin

FUZZTIME ?= 30s
BENCH ?=

.PHONY: build sdk nginx test lint cross unit demo tahoe bench soak limits fuzz dist release-report clean

# The steps of `make test` start servers and assert timings, so they take turns.
.NOTPARALLEL:

# With -trimpath, here and below, a clone in a new folder hits Go's cache.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/graft ./cmd/graft

# The flag SDKs and the Optimizely drop-in, in bin/sdk.
sdk: build
	@scripts/need.sh cc
	sdk/build.sh bin/graft bin/sdk

nginx: sdk
	@scripts/need.sh nginx nginx-dev
	nginx/build.sh bin/sdk

# Everything that CI runs. The demo is the end-to-end check.
test: lint cross unit demo

lint:
	@scripts/need.sh golangci-lint ruff mypy perlcritic shellcheck
	@scripts/lint.sh

# macOS keeps the portable socket code compiling, and 32-bit Arm the integer sizes.
cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -trimpath ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm go build -trimpath ./...

unit:
	@scripts/need.sh cc c++ curl jq pkg-config python-headers musl mypy nginx starlet server-starter gunicorn httpbin nats-server promtool \
		memcached memcached-fast redis-server kafka nginx-dev pyjwt optimizely-sdk chromium vegeta tahoe dpkg-deb systemd-analyze
	@scripts/unit.sh

# make demo DEMO=-watch goes slowly enough to follow in the dashboard.
demo: build
	@scripts/need.sh gunicorn httpbin
	CGO_ENABLED=0 go build -C examples/httpbin -trimpath -o ../../bin/httpbin-demo .
	@bin/httpbin-demo -graft bin/graft $(DEMO)

# docs/tutorial.md. make tahoe TAHOE='-steps move -largest 50'; TAHOE=-h lists the flags.
tahoe: build
	@scripts/need.sh cc python-headers tahoe
	CGO_ENABLED=0 go build -C examples/tahoe -trimpath -o ../../bin/tahoe-tutorial ./cmd/tutorial
	@bin/tahoe-tutorial $(TAHOE)

# make bench BENCH='-work small -rounds 3'; BENCH=-h lists the flags. With BENCH, only the gateway is measured.
bench: nginx
	@scripts/need.sh ab optimizely-sdk haproxy wrk h2load nats-server vegeta cc python-headers json-xs
	CGO_ENABLED=0 go build -o bin/ ./bench ./bench/reverseproxy ./bench/ramp ./bench/flags ./bench/bind
	@status=0; $(if $(BENCH),,bin/bind || status=1; bin/ramp || status=1; bin/flags || status=1;) bin/bench $(BENCH) && exit $$status

# docs/soak.md. make soak SOAK='-duration 90s'; SOAK=-h lists the flags.
soak: build
	@scripts/need.sh cc python-headers nats-server redis-server
	CGO_ENABLED=0 go build -trimpath -o bin/ ./tests/soak
	@bin/soak $(SOAK)

# docs/limits.md. Each stated limit, under a memory cap. make limits LIMITS=Bindings runs only the tests with that in their names.
limits:
	@scripts/need.sh cc python-headers nats-server redis-server nginx nginx-dev
	go test -trimpath -count=1 -timeout 45m -tags bulk -v -run '$(LIMITS)' ./tests/limits

# Archives and Debian packages in bin/dist, then checked as a user would run them. PLATFORMS=linux/amd64 builds only that.
dist:
	@scripts/need.sh dpkg-deb systemd-analyze redis-server cc system-python-headers
	dist/build.sh bin/dist $(PLATFORMS)
	GRAFT_RELEASE="$(CURDIR)/bin/dist" go test -trimpath -count=1 -timeout 30m -tags release ./tests/install

# This build's headroom beside that of REV: by default the last tag, or else the previous commit.
release-report: build
	@scripts/need.sh nginx
	CGO_ENABLED=0 go build -trimpath -o bin/ ./bench
	@scripts/release-report.sh "$(REV)"

fuzz:
	@scripts/each-module.sh "$(CURDIR)/scripts/fuzz.sh" $(FUZZTIME)

clean:
	rm -rf bin
