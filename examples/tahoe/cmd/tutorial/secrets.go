package main

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// searchForSecrets fails if the gateways have kept or would show a capability, a node's secret, or a file's content.
// A move without a mismatch leaves no sample, so it first causes some.
func (t *tutorial) searchForSecrets(front *gateway, gateways []*gateway, files []*file) {
	secrets := map[string]string{}
	mismatch := &gateway{front.process, t, "mismatch"}
	for _, f := range files {
		// The third field is a key, or a small file itself.
		if key := strings.Split(f.cap, ":")[2]; len(key) >= 16 {
			secrets[key] = "a capability"
		}
		if f.size < 55 || f.size > 2000 { // which leaves a file of each kind: literal, immutable and mutable
			continue
		}
		start := make([]byte, 24)
		_, _ = f.ReadAt(start, 0)
		secrets[string(start)], secrets[base64.StdEncoding.EncodeToString(start)] = "a file's content", "a file's content"
		escaped := url.QueryEscape(f.cap)
		for _, target := range []string{
			"/uri/" + f.cap + "?t=json", "/uri/" + escaped + "?t=info", "/uri/" + f.cap + "?filename=a.txt", "/uri/" + f.cap + "/child",
			"/uri?uri=" + escaped, "/file/" + escaped + "/@@named=/a.txt",
		} {
			r := t.request(http.MethodGet, front.address, target)
			r.Host = "mismatch.test"
			r.Header.Set("Referer", "https://"+front.address+"/uri/"+files[len(files)-1].cap)
			if _, body := t.fetch(r); strings.Contains(body, `"ro_uri": "URI:SSK-RO:`) {
				_, after, _ := strings.Cut(body, `"ro_uri": "URI:SSK-RO:`)
				secrets[after[:26]] = "a capability that a reply held"
			}
		}
	}
	for _, node := range t.storage {
		secret := swissnum(node)
		secrets[secret], secrets[base64.StdEncoding.EncodeToString([]byte(secret))] = "a node's secret", "a node's secret"
	}
	s := mismatch.settled(func(s status) bool { return s.Mismatched > 0 })

	searched := map[string][]byte{"graft diffs": mismatch.run("diffs", "mismatch", "--json")}
	for _, g := range gateways {
		searched[g.Dir+": graft status"], searched[g.Dir+": graft routes"] = g.run("status", "--json"), g.run("routes", "--json")
		t.stop(g.process) // so that all is written
		must(filepath.WalkDir(g.Dir, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				searched[name], err = os.ReadFile(name)
			}
			return err
		}))
	}
	// The search must be able to see where the capabilities were.
	for name, want := range map[string]string{"access.log": "/uri/{cap}", "graft-data/graft.db": "/uri/[redacted"} {
		claim(bytes.Contains(searched[filepath.Join(front.Dir, name)], []byte(want)), "%s does not hold %s", name, want)
	}
	for name, text := range searched {
		for secret, what := range secrets {
			at := bytes.Index(text, []byte(secret))
			claim(at < 0, "%s holds %s, after %q", name, what, text[max(at-200, 0):max(at, 0)])
		}
	}
	t.say("After %d mismatches caused on purpose, none of %d secrets is in %d logs, stores and reports of graft's.", s.Mismatched, len(secrets), len(searched))
}
