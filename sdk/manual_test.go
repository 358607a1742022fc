//go:build linux

package sdk

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// newReader stands where `make nginx` has been run. The datafile is the one that docs/flags.md shows.
func newReader(t *testing.T, page string) (r *testrig.Reader, datafile string) {
	folder := begin(t)
	datafile = testrig.Example(t, "docs/flags.md", "yaml", "nordic-adults") + "  dark_mode: on\n  new_checkout: on\n"
	s := serve(t, datafile)
	r = testrig.NewReader(t, page, "/etc/shop", folder, "https://config.shop.example", s.URL, "/opt/graft", out+"/c")
	r.Folder, r.Env = folder, append(r.Env, "XDG_CACHE_HOME="+folder)
	r.Write("flags.yaml", datafile)
	testrig.Must(t, os.Mkdir(folder+"/bin", 0o755))
	testrig.Must(t, os.Symlink(out, folder+"/bin/sdk"))
	return r, datafile
}

func TestManualsSDKExamplesRun(t *testing.T) {
	r, _ := newReader(t, "docs/flags-sdk.md")
	r.Write("example.py", r.Example("python", "decide"))
	r.Run(r.Command("PYTHONPATH=bin/sdk/python").Text+" python3 -W error example.py", "hello world")
	r.Write("example.pl", r.Example("perl", "decide"))
	r.Run(r.Command("PERL5LIB=bin/sdk/perl/lib").Text+" perl -Mstrict -Mwarnings=FATAL,all example.pl", "hello world")

	include, statements, _ := strings.Cut(r.Example("c", "graft_flags_client"), "\n\n")
	r.Write("example.c", include+"\n#include <stdio.h>\nint main(void) {\n"+statements+"return !on; }\n")
	flags := r.Command("PKG_CONFIG_PATH=bin/sdk/c/lib/pkgconfig pkg-config --cflags --libs graft_flags").Text
	r.Run("cc -Wall -Wextra -Werror example.c $(" + flags + ") && ./a.out")

	r.Write("app.c", read(t, "testdata/optimizely.c"))
	r.Follow("-loptimizely-sdk")
	s := serve(t, read(t, "testdata/datafile.json"))
	r.Run("GRAFT_FLAGS_DATAFILE="+s.URL+" GRAFT_FLAGS_EVENTS="+s.URL+" ./a.out", "ok")
}

func TestManualsGoExampleRuns(t *testing.T) {
	r, _ := newReader(t, "docs/flags.md")
	r.Write("main.go", `package main
		import ("context"; "fmt"; "graft/flags")
		func main() { if err := run(context.Background()); err != nil { panic(err) } }
		func run(ctx context.Context) error {`+r.Example("go", "flags.Open")+"return err }")
	testrig.Build(t, r.Folder, filepath.Join(r.Folder, "main.go"))
	r.Run("./main", "hello world 10")
}

func TestManualsNginxConfigurationServes(t *testing.T) {
	r, _ := newReader(t, "docs/nginx.md")
	n := &nginx{T: t, folder: r.Folder, addr: testrig.FreeAddr(t)}
	r.Swaps = append(r.Swaps,
		"127.0.0.1:9001", strings.TrimPrefix(serve(t, "new").URL, "http://"), "127.0.0.1:9000", strings.TrimPrefix(serve(t, "old").URL, "http://"),
		"poll=10s", "poll=10s cache=cache")
	parts := regexp.MustCompile(`(?s)^(load_module .*?;).*?http \{(.*)server \{(.*)\}\s*\}\s*$`).FindStringSubmatch(r.Example("nginx", "load_module"))
	if parts == nil {
		t.Fatal("the example is not a module, an http block and a server")
	}
	n.configure(parts[2], parts[3])
	wantIn(t, read(t, n.folder+"/nginx.conf"), parts[1])
	n.start()
	n.want("/checkout", "new")
	n.want("/hello", "hello world\n")
}

func TestManualsNginxSessionIsAsShown(t *testing.T) {
	r, _ := newReader(t, "docs/nginx.md")
	addr := testrig.FreeAddr(t)
	r.Swaps = append(r.Swaps, "localhost:8088", addr, "127.0.0.1:8088", addr, "curl ", "curl -sS ")
	for _, name := range []string{"nginx/example/nginx.conf", "nginx/example/flags.yaml"} {
		r.Write(name, r.Swap(read(t, "../"+name)))
	}
	r.Start(r.Command("nginx -p").Text)
	testrig.Await(t, "nginx to answer", func() bool {
		_, err := r.Try("curl localhost:8088")
		return err == nil
	})
	r.Follow("curl localhost")
	r.Follow("user=ann")
}
