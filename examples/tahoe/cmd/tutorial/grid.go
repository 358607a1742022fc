package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"graft/examples/tahoe/storage"
)

// grid is what all steps share: Tahoe's storage nodes, and one client that talks straight to them.
type grid struct {
	storage []*process
	client  *process
	// webCert is the file with the certificate and key of every web port, which http trusts.
	webCert string
	http    *http.Client
	stored  []*file
}

func (t *tutorial) startGrid() {
	t.makeWebCert()
	for i := range t.nodes {
		address, dir := t.freeAddress(), t.path(fmt.Sprint("storage", i))
		write(filepath.Join(dir, "tahoe.cfg"), fmt.Sprintf(`[node]
tub.port = tcp:%s:interface=127.0.0.1
tub.location = tcp:%s
web.port =
[storage]
enabled = true
`, port(address), address))
		t.storage = append(t.storage, t.runTahoe(dir, address))
	}
	t.listening(t.storage...)
	t.client = t.startClient("client", t.storage)
	t.say("%d Tahoe storage nodes and a client run on loopback. Files are coded 3-of-10.", t.nodes)
}

func port(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }

func (t *tutorial) runTahoe(dir, address string, env ...string) *process {
	write(filepath.Join(dir, "tahoe-client.tac"), "") // by which Tahoe knows a node's folder
	cmd := t.command(dir, t.python, filepath.Join(t.source, "launch.py"), "run", dir)
	cmd.Env = append(cmd.Environ(), env...)
	return t.start(cmd, address, "tahoe.log")
}

// startClient starts a Tahoe client, which reaches each storage node through one of the given processes.
func (t *tutorial) startClient(name string, via []*process, env ...string) *process {
	address, dir := t.freeAddress(), t.path(name)
	settings := fmt.Sprintf(`[node]
tub.port = disabled
tub.location = disabled
web.port = ssl:%s:interface=127.0.0.1:privateKey=%s
[storage]
enabled = false
[client]
force_foolscap = false
shares.happy = %d
`, port(address), t.webCert, t.nodes)
	if t.segment > 0 {
		settings += fmt.Sprintf("shares._max_immutable_segment_size_for_testing = %d\n", t.segment)
	}
	write(filepath.Join(dir, "tahoe.cfg"), settings)
	// With one secret, all clients give a file the same key.
	write(filepath.Join(dir, "private", "convergence"), strings.Repeat("a", 52))
	t.listServers(dir, via)
	return t.runTahoe(dir, address, env...)
}

// listServers writes a client's list of storage nodes, which takes the place of an introducer.
func (t *tutorial) listServers(dir string, via []*process) {
	servers := map[string]any{}
	for i, node := range t.storage {
		var furl []byte
		t.await("a node's fURL", func() bool {
			furl, _ = os.ReadFile(filepath.Join(node.Dir, "private", "storage.furl"))
			return strings.HasSuffix(string(furl), "\n")
		})
		servers[filepath.Base(node.Dir)] = map[string]any{"ann": map[string]any{
			"anonymous-storage-FURL":  strings.TrimSpace(string(furl)),
			"anonymous-storage-NURLs": []string{fmt.Sprintf("pb://%s@%s/%s#v=1", pin(node), via[i].address, swissnum(node))},
		}}
	}
	write(filepath.Join(dir, "private", "servers.yaml"), string(get(json.Marshal(map[string]any{"storage": servers}))))
}

func nodeCert(node *process) string { return filepath.Join(node.Dir, "private", "node.pem") }

func pin(node *process) string {
	return storage.Pin(get(tls.LoadX509KeyPair(nodeCert(node), nodeCert(node))).Leaf)
}

// swissnum returns a storage node's secret.
func swissnum(node *process) string {
	return path.Base(strings.TrimSpace(string(get(os.ReadFile(filepath.Join(node.Dir, "private", "storage.furl"))))))
}

// sharesOf returns the folder of a file's shares on a storage node.
func sharesOf(node *process, index string) string {
	return filepath.Join(node.Dir, "storage", "shares", index[:2], index)
}

// connected waits until a Tahoe client has reached every storage node, and returns its address.
func (t *tutorial) connected(client *process) string {
	t.listening(client)
	t.await(client.Dir+" to reach the storage nodes", func() bool {
		_, page := t.fetch(t.request(http.MethodGet, client.address, "/?t=json"))
		return strings.Count(page, `"connection_status": "connected"`) == t.nodes
	})
	return client.address
}

// startGoStorage starts tahoe-go beside each storage node.
func (t *tutorial) startGoStorage() (nodes []*process) {
	for _, node := range t.storage {
		address := t.freeAddress()
		nodes = append(nodes, t.start(t.command(node.Dir, t.path("tahoe-go"), "storage", "-listen", address), address, "tahoe-go.log"))
	}
	t.listening(nodes...)
	return nodes
}

func (t *tutorial) startGoClient(name string, via []*process) *process {
	address := t.freeAddress()
	t.listServers(t.path(name), via)
	p := t.start(t.command(t.path(name), t.path("tahoe-go"), "client", "-listen", address, "-cert", t.webCert), address, "tahoe-go.log")
	t.listening(p)
	return p
}

func (t *tutorial) makeWebCert() {
	key := get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	form := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, 1), NotBefore: time.Now().Add(-time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	form.Subject.CommonName = "tutorial"
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: get(x509.CreateCertificate(rand.Reader, form, form, key.Public(), key))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: get(x509.MarshalPKCS8PrivateKey(key))})...)
	t.webCert = t.path("web.pem")
	write(t.webCert, string(text))
	trusted := &tls.Config{RootCAs: x509.NewCertPool()}
	trusted.RootCAs.AppendCertsFromPEM(text)
	t.http = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: trusted, MaxIdleConnsPerHost: users, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
