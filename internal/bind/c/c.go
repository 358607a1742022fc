// Package c makes a binding for C and C++: a header, a shared library and a pkg-config file.
package c

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"path"
	"path/filepath"

	"graft/internal/bind/kit"
	"graft/internal/bind/model"
)

//go:embed glue templates
var files embed.FS

// Language implements kit.Language.
type Language struct{}

// Check implements kit.Language. C needs only what every binding does.
func (*Language) Check(context.Context) error { return nil }

// Usage implements kit.Language.
func (*Language) Usage() string {
	return "C: DIR/include and DIR/lib, or PKG_CONFIG_PATH=DIR/lib/pkgconfig"
}

// system has the names of headers and libraries that one of the same name would hide.
const system = `assert c complex crypt crypto ctype dirent dl elf endian err errno error fcntl features float glob graft iconv link
	limits locale m malloc math memory paths poll pthread pwd regex rt sched search signal ssl stdio stdlib string strings syscall
	syslog tar threads time unistd util wait z zlib`

// Build implements kit.Language.
func (*Language) Build(ctx context.Context, job *kit.Job, folder string) error {
	a := newAPI(job)
	headers := model.NewScope(system)
	a.Library = headers.Take(job.Name)
	a.Header = a.Library + ".h"

	out, glue := kit.NewRenderer(files, a.functions()), kit.NewRenderer(files, a.functions())
	out.Render("include/"+a.Header, "header", a)
	for _, p := range job.Packages[1:] {
		out.Add("include/"+headers.Take(p.Name)+".h", fmt.Appendf(nil, "/* One header has all the packages that were bound together. */\n#include %q\n", a.Header))
	}
	out.Render("lib/pkgconfig/"+a.Library+".pc", "pkg-config", a)
	glue.Render("api.c", "api", a)
	glue.Add("tables.c", job.Tables(a.names, nil))
	for _, f := range kit.Files(files) {
		if name := path.Base(f.Name); name == "graft.h" {
			out.Add("include/"+name, f.Content)
		} else if path.Dir(f.Name) == "glue" {
			glue.Add(name, f.Content)
		}
	}
	lib := "lib" + a.Library + ".so"
	if err := cmp.Or(glue.Err, out.Write(folder)); err != nil {
		return err
	}
	err := job.Link(ctx, filepath.Join(folder, "lib", lib), filepath.Join(job.Work, "c"), glue.Files,
		"-iquote", filepath.Join(folder, "include"), "-Wl,-soname,"+lib, "-fno-strict-aliasing")
	return cmp.Or(err, job.CopyGoFiles(filepath.Join(folder, "lib")))
}
