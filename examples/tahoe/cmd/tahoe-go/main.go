// Command tahoe-go serves the reads of immutable files for a Tahoe-LAFS node, from that node's own folder.
//
//	tahoe-go storage -node DIR -listen ADDRESS             shares, with the node's key and secret
//	tahoe-go client -node DIR -listen ADDRESS -cert FILE   files, from the nodes in private/servers.yaml
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v4"

	"graft/examples/tahoe/download"
	"graft/examples/tahoe/storage"
	"graft/examples/tahoe/web"
	"graft/examples/tahoe/wire"
)

func main() {
	roles := map[string]func(node string) (http.Handler, error){"storage": storageNode, "client": clientNode}
	if len(os.Args) < 2 || roles[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: tahoe-go storage|client -node DIR -listen ADDRESS [-cert FILE]")
		os.Exit(2)
	}
	flags := flag.NewFlagSet("tahoe-go "+os.Args[1], flag.ExitOnError)
	node := flags.String("node", ".", "the Tahoe node's `folder`")
	address := flags.String("listen", "127.0.0.1:3457", "the `address` to serve HTTPS on")
	cert := flags.String("cert", "", "a PEM `file` with the certificate and its key (default: the node's private/node.pem)")
	_ = flags.Parse(os.Args[2:]) // it exits by itself
	if *cert == "" {
		*cert = filepath.Join(*node, "private", "node.pem")
	}
	handler, err := roles[os.Args[1]](*node)
	if err == nil {
		err = serve(*address, *cert, handler)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "tahoe-go:", err)
		os.Exit(1)
	}
}

func serve(address, cert string, handler http.Handler) error {
	identity, err := tls.LoadX509KeyPair(cert, cert)
	if err != nil {
		return fmt.Errorf("the certificate: %w", err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return wire.Serve(ctx, listener, identity, handler)
}

func storageNode(node string) (http.Handler, error) {
	furl, err := os.ReadFile(filepath.Join(node, "private", "storage.furl"))
	if err != nil {
		return nil, fmt.Errorf("%w; Tahoe writes it when a storage node first runs", err)
	}
	if !strings.HasPrefix(string(furl), "pb://") || strings.Count(string(furl), "/") < 3 {
		return nil, errors.New("private/storage.furl does not hold a fURL")
	}
	return &storage.Server{Shares: filepath.Join(node, "storage", "shares"), Swissnum: path.Base(strings.TrimSpace(string(furl)))}, nil
}

func clientNode(node string) (http.Handler, error) {
	file := filepath.Join(node, "private", "servers.yaml")
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var servers struct {
		Storage map[string]struct {
			Ann struct {
				NURLs []string `yaml:"anonymous-storage-NURLs"`
			}
		}
	}
	if err := yaml.Unmarshal(text, &servers); err != nil {
		// The parser's own words may quote a secret, so only its line is kept.
		where := regexp.MustCompile(`\bline \d+`).FindString(err.Error())
		return nil, fmt.Errorf("%s: want storage: {NAME: {ann: {anonymous-storage-NURLs: [NURL]}}}", strings.TrimSpace(file+" "+where))
	}
	var nodes []*storage.Node
	for name, server := range servers.Storage {
		if len(server.Ann.NURLs) == 0 {
			return nil, fmt.Errorf("%s: %s has no anonymous-storage-NURLs, and Foolscap is not spoken", file, name)
		}
		n, err := storage.NewNode(server.Ann.NURLs[0])
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", file, name, err)
		}
		nodes = append(nodes, n)
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("%s lists no storage", file)
	}
	return web.Handler(download.NewGrid(nodes, 30*time.Second)), nil
}
