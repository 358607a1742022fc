//go:build linux

package shop

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"graft/internal/stage"
	"graft/internal/testrig"
)

type shop struct {
	*testing.T
	folder, gateway string
}

func (s shop) run(name string, arguments ...string) (string, error) {
	output, err := exec.Command(name, arguments...).CombinedOutput()
	return string(output), err
}

func (s shop) must(output string, err error) string {
	s.Helper()
	if err != nil {
		s.Fatalf("%v\n%s", err, output)
	}
	return output
}

func (s shop) graft(arguments ...string) (string, error) {
	return s.run(s.folder+"/graft", append(arguments, "-c", s.folder+"/graft.yaml")...)
}

func (s shop) start(name string, arguments ...string) {
	command := exec.CommandContext(s.Context(), filepath.Join(s.folder, name), arguments...)
	testrig.Must(s, command.Start())
	s.Cleanup(func() { _ = command.Wait() })
}

func (s shop) get(path string, user, cents, quantity int) string {
	request, _ := http.NewRequest("GET", fmt.Sprintf("http://%s%s?cents=%d&quantity=%d", s.gateway, path, cents, quantity), nil)
	request.Header.Set("X-User", fmt.Sprint(user))
	reply, err := http.DefaultClient.Do(request)
	testrig.Must(s, err)
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}

func (s shop) await(text string, arguments ...string) string {
	s.Helper()
	var output string
	testrig.Await(s, fmt.Sprint(arguments, " to say ", text), func() bool {
		output, _ = s.graft(arguments...)
		return strings.Contains(output, text)
	})
	return output
}

// open starts the shop with one of the ports, and a gateway in front of it.
func open(t *testing.T, built, port string) shop {
	s := shop{t, t.TempDir(), testrig.FreeAddr(t)}
	for _, name := range []string{"graft", "server"} {
		testrig.Must(t, os.Symlink(filepath.Join(built, name), filepath.Join(s.folder, name)))
	}
	t.Setenv("GRAFT_DATA", s.folder+"/graft-data")
	t.Setenv("PERL5LIB", built+"/out/perl/lib")
	t.Setenv("SHOP_PORT", port)
	goSide := testrig.FreeAddr(t)
	text, err := os.ReadFile("graft.yaml")
	testrig.Must(t, err)
	addresses := strings.NewReplacer("127.0.0.1:8080", s.gateway, ":8081", ":0", "127.0.0.1:6000", goSide,
		"127.0.0.1:5000", strings.TrimPrefix(testrig.Starlet(t, "shop.psgi"), "http://"))
	testrig.Must(t, os.WriteFile(s.folder+"/graft.yaml", []byte(addresses.Replace(string(text))), 0o600))
	s.start("server", "-listen", goSide)
	s.start("graft", "serve", "-c", s.folder+"/graft.yaml")
	s.await("shadow", "status")
	testrig.Await(t, "the function to be reported", func() bool {
		s.get("/checkout", 1, 5, 1)
		output, _ := s.graft("status", "prices")
		return strings.Contains(output, "pricing.")
	})
	return s
}

func followREADME(r *testrig.Reader) {
	goSide := testrig.FreeAddr(r)
	r.Swaps = append(r.Swaps, "127.0.0.1:5000", testrig.FreeAddr(r), "127.0.0.1:6000", goSide, "127.0.0.1:8080", testrig.FreeAddr(r),
		"127.0.0.1:8081", "127.0.0.1:0", "go run ./server", "server -listen "+goSide)
	r.Write("graft.yaml", r.Swap(testrig.Page(r, "examples/shop/graft.yaml")))
	log, _ := r.Start(r.Command("graft serve").Text)
	log.Await(r, "serving")
	r.Start(r.Command("go run").Text)
	_, stop := r.Start(r.Command("plackup").Text)
	visitUntil := func(command, text string) {
		testrig.Await(r, command+" to say "+text, func() bool {
			answer, _ := r.Try(r.Command("curl").Text)
			return strings.Contains(answer, `"charged":-10`) && strings.Contains(r.Follow(command), text)
		})
	}
	visitUntil("graft diffs prices", "-5")

	stop()
	r.Start(r.Command("SHOP_PORT=total").Text)
	r.Follow("--clear")
	r.Follow("graft move", "25%")
	visitUntil("graft status", "pricing.Total")
}

func TestShop(t *testing.T) {
	here, err := os.Getwd()
	testrig.Must(t, err)
	r := testrig.NewReader(t, "examples/shop/README.md", "./pricing", here+"/pricing", "shop.psgi", here+"/shop.psgi")
	r.Env = append(r.Env, "PATH="+r.Folder+":"+os.Getenv("PATH"))
	testrig.Build(t, r.Folder, "graft/cmd/graft", "./server")
	r.Follow("graft bind")

	t.Run("the README", func(t *testing.T) {
		reader := *r
		reader.TB = t
		followREADME(&reader)
	})

	t.Run("the draft is found out, and rolled back", func(t *testing.T) {
		s := open(t, r.Folder, "draft")
		for i, wanted := range map[int]string{-1: `"charged":-10`, 0: `"error":"the order is empty"`, 3: `"charged":20`} {
			if got := s.get("/checkout", 1, 7, i); !strings.Contains(got, wanted) {
				t.Errorf("a quantity of %d gave %s", i, got)
			}
		}
		s.await("-10", "diffs", "prices")
		s.await(`"mismatched": 1,`, "status", "--json")
		if output, err := s.graft("replay", "prices"); err == nil || !strings.Contains(output, "-5") {
			t.Errorf("replay: %v\n%s", err, output)
		}

		s.must(s.graft("move", "prices", "50%"))
		for user := range 30 {
			wanted := map[bool]string{true: `"charged":-5`, false: `"charged":-10`}[stage.Bucket(fmt.Append(nil, user), "prices") < 5000]
			if got := s.get("/checkout", user, 7, -1); user < 4 && !strings.Contains(got, wanted) {
				t.Errorf("user %d got %s", user, got)
			}
		}
		s.await(`"held": true`, "status", "--json")
		testrig.Await(t, "Perl to answer everyone", func() bool {
			answers := ""
			for user := range 30 {
				answers += s.get("/checkout", user, 7, -1)
			}
			return !strings.Contains(answers, "-5")
		})
	})

	t.Run("the mended port moves with its route", func(t *testing.T) {
		s := open(t, r.Folder, "total")
		for _, to := range []string{"shadow", "50%", "100%", "done"} {
			s.must(s.graft("move", "prices", to))
			for user := range 20 {
				got := s.get("/checkout", user, 7, -1) + s.get("/price", user, 7, -1) + s.get("/checkout", user, 7, 0)
				if strings.Count(got, ":-10") != 2 || !strings.Contains(got, `"error":"the order is empty"`) {
					t.Errorf("at %s, user %d got %s", to, user, got)
				}
			}
			if to == "100%" {
				s.await(`"compared": 60,`, "status", "--json")
				s.await("pricing.Total  40     40        100%", "status", "prices")
				s.await("GET /price  20        20        100%", "status", "prices")
			}
		}
	})
}
