package ketama

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// patience is how long a server may take, on a machine that is very busy.
const patience = time.Minute

// startMemcached starts a server on a free loopback port or on a Unix socket, and returns its address.
func startMemcached(t *testing.T, unix bool) string {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	ready, socket := filepath.Join(dir, "ready"), filepath.Join(dir, "s")
	listen := []string{"-l", "127.0.0.1", "-p", "-1", "-U", "0"}
	if unix {
		listen = []string{"-s", socket}
	}
	cmd := exec.CommandContext(t.Context(), "memcached", append(listen, "-t", "1", "-u", me.Username)...)
	cmd.Env = append(os.Environ(), "MEMCACHED_PORT_FILENAME="+ready)
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v: run scripts/need.sh memcached memcached-fast", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if unix {
			if c, err := net.Dial("unix", socket); err == nil {
				c.Close()
				return socket
			}
		} else if text, err := os.ReadFile(ready); err == nil {
			return "127.0.0.1:" + regexp.MustCompile(`\d+`).FindString(string(text))
		}
	}
	t.Fatal("memcached did not start")
	return ""
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// configs returns the edges of both modes, then seeded mixes of every option.
func configs(addresses []string) []Config {
	weighted := func(weights ...float64) (servers []Server) {
		for i, w := range weights {
			servers = append(servers, Server{addresses[i%len(addresses)], w})
		}
		return servers
	}
	var list []Config
	for _, points := range []int{0, 1, 150} {
		for _, servers := range [][]Server{
			weighted(0.5), weighted(0, 0, 0), weighted(1, 2, 3), weighted(0.5, 0.5), weighted(1.5, 0.001, 1),
			weighted(0.1, 0.2, 0.7), weighted(1, 1, 1, 1, 1, 1, 1),
		} {
			list = append(list, Config{Servers: servers, KetamaPoints: points})
		}
	}
	list = append(list, Config{Servers: weighted(20000, 30000, 1)}, Config{Servers: weighted(1, 1, 1), KetamaPoints: 5000})
	r := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		weights := make([]float64, 2+r.IntN(6))
		for i := range weights {
			weights[i] = float64(3+r.IntN(50)) / []float64{1, 4, 10}[r.IntN(3)]
		}
		servers := weighted(weights...)
		r.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
		list = append(list, Config{servers, []int{0, 0, 3, 150}[r.IntN(4)], []string{"", "k", "shop:"}[r.IntN(3)], r.IntN(2) == 0})
	}
	return list
}

// keysFor returns keys that no other configuration has. Some start like a namespace, and some are UTF-8 or Latin-1.
// On a dense ring it adds keys that fall exactly on a point, just before another server's.
func keysFor(id int, s *Selector) (keys []string) {
	for i := range 200 {
		keys = append(keys, fmt.Sprint([]string{"k", "shop:", "é", "\xe9"}[i%4], id, ":", i))
	}
	if len(s.points) < 15000 {
		return keys
	}
	edges := map[uint32]bool{}
	for i, p := range s.points[1:] {
		edges[s.points[i].at] = s.points[i].server != p.server
	}
	prefix := fmt.Appendf(make([]byte, 0, 32), "edge%d:", id)
	for i := int64(0); len(keys) < 202; i++ {
		if key := strconv.AppendInt(prefix, i*2654435761, 36); edges[crc32.ChecksumIEEE(key)] {
			keys = append(keys, string(key))
		}
	}
	return keys
}

func TestFindsWhatPerlSets(t *testing.T) {
	t.Parallel()
	list := configs([]string{
		startMemcached(t, false), strings.Replace(startMemcached(t, false), "127.0.0.1", "localhost", 1), startMemcached(t, true),
	})
	var jobs []any
	selectors, keys := make([]*Selector, len(list)), make([][]string, len(list))
	for i, c := range list {
		var err error
		if selectors[i], err = New(c); err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		var servers, inHex []any
		for _, s := range c.Servers {
			servers = append(servers, map[string]any{"address": s.Address, "weight": cmp.Or(s.Weight, 1)})
		}
		keys[i] = keysFor(i, selectors[i])
		for _, key := range keys[i] {
			inHex = append(inHex, hex.EncodeToString([]byte(key)))
		}
		jobs = append(jobs, map[string]any{"keys": inHex, "options": map[string]any{
			"servers": servers, "ketama_points": c.KetamaPoints, "namespace": c.Namespace, "hash_namespace": c.HashNamespace,
		}})
	}
	input, err := json.Marshal(jobs)
	if err != nil {
		t.Fatal(err)
	}
	perl := exec.CommandContext(t.Context(), "perl", "testdata/set.pl")
	perl.Stdin = bytes.NewReader(input)
	run(t, perl)

	total := 0
	for i, c := range list {
		var onWire []string
		for _, key := range keys[i] {
			onWire = append(onWire, c.Namespace+key)
		}
		client := selectors[i].Client()
		client.Timeout = patience
		items, err := client.GetMulti(onWire)
		client.Close()
		missed := slices.DeleteFunc(keys[i], func(key string) bool {
			item := items[c.Namespace+key]
			return item != nil && string(item.Value) == key
		})
		if err != nil || len(missed) > 0 {
			t.Errorf("%+v: error %v, missed %q", c, err, missed)
		}
		total += len(items)
	}
	t.Logf("found %d keys under %d configurations", total, len(list))
}
