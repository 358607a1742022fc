package route_test

import (
	"flag"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"graft/internal/route"
)

func may(pattern, raw string) bool {
	pattern, exact := strings.CutSuffix(pattern, "$")
	p, err := route.ParsePattern(pattern)
	if err != nil {
		panic(err)
	}
	loose := (&route.Rule{Path: p, Exact: exact}).Loose()
	var r route.Readings
	r.Parse([]byte(raw))
	return r.May(&loose)
}

func TestReadings(t *testing.T) {
	for pattern, c := range map[string]struct{ yes, no string }{
		"/admin": {
			`/admin /ADMIN/x /%61dmin /%2561dmin //admin /./admin /admin%2Fx /%2Fadmin /admin;a=b /;/admin /admin\x /admin.json /admin.
			/admin%20 /admin%00x /admin%0a /admin%3Fx /admin/../open /open/..%2Fadmin /open/..;/admin /open%5C..%5Cadmin /open/%2e%2e/admin
			//host/admin /adm%C4%B1n /%EF%BD%81dmin /admin%A0 /admin%85%A0 /admin%EF%BB%BF`,
			`/ * /administrator /admin%C3%A0 /admin-x /open/admin /open%2Fadmin /open;a/admin /open//admin /x.admin /open/a%2Fb/%25//x`,
		},
		"/users/{id}/keys": {`/users/1/KEYS /users/a%2Fb/keys.xml /users//keys /users%2F1%2Fkeys /users/1;x/keys`, `/users/keys /users/1/2/keys /users/1`},
		"/report$":         {`/report/ /report.csv /report;x/y /report/x/..`, `/report/x`},
		"/Zo%C3%AB":        {`/zo%C3%8B /zoe%CC%88`, `/zoe`},
	} {
		for want, paths := range map[bool]string{true: c.yes, false: c.no} {
			for raw := range strings.FieldsSeq(paths) {
				if may(pattern, raw) != want {
					t.Errorf("%s may be %s: %v", raw, pattern, !want)
				}
			}
		}
	}
}

// habits are what servers do to a path, each in its own order.
var habits = []func(string) string{
	func(p string) string { p, _ = url.PathUnescape(p); return p },
	func(p string) string { return regexp.MustCompile(`;[^/]*`).ReplaceAllString(p, "") },
	func(p string) string { p, _, _ = strings.Cut(p, "\x00"); return p },
	func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
	func(p string) string { return strings.ReplaceAll(p, "//", "/") },
	strings.ToLower,
	path.Clean,
}

func TestWhateverAServerReadsIsAmongTheReadings(t *testing.T) {
	pieces := strings.Fields(`/ / / /a /a /b /b /x a b B . .. /.. %2F %2e %61 %252F ; ;x \ %00`)
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			raw := "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "path"), "")
			read := raw
			for _, habit := range rapid.SliceOfN(rapid.SampledFrom(habits), 0, 3).Draw(t, "habits") {
				read = habit(read)
			}
			for pattern, form := range map[string]string{"/a": `^/a(/|$)`, "/a/b$": `^/a/b$`, "/a/{id}/b": `^/a/[^/]+/b(/|$)`} {
				if matches, _ := regexp.MatchString(form, read); matches && !may(pattern, raw) {
					t.Fatalf("%s is read as %s", raw, read)
				}
			}
		}
	})
}

func FuzzReadings(f *testing.F) {
	f.Add("/x/..;/%61dmin")
	f.Fuzz(func(t *testing.T, raw string) {
		var view route.Path
		view.Parse([]byte(raw))
		if got := may("/admin", raw); !got && view.Len() > 0 && string(view.Segment(0)) == "admin" {
			t.Errorf("%q is routed to /admin", raw)
		}
	})
}

// TestMain makes the property tests repeatable. Pass -rapid.seed=0 for fresh inputs.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
