package perl

import (
	"fmt"
	"go/constant"
	"strings"
	"text/template"
	"unicode/utf8"

	"graft/internal/bind/kit"
	"graft/internal/bind/model"
)

const (
	// keywords would be overridden by importing a sub of that name. In full, or as a method, the name is free.
	keywords = `abs accept alarm and atan2 bind binmode bless break caller catch chdir chmod chomp chop chown chr chroot class close
		closedir cmp connect continue cos crypt dbmclose dbmopen default defer defined delete die do dump each else elsif eof eq eval
		evalbytes exec exists exit exp fc fcntl field fileno finally flock for foreach fork format formline ge getc getlogin getpgrp
		getppid getpriority given glob gmtime goto grep gt hex if index int ioctl join keys kill last lc lcfirst le length link listen
		local localtime lock log lstat lt m map method mkdir my ne next no not oct open opendir or ord our pack package pipe pop pos
		print printf prototype push q qq qr quotemeta qw qx rand read readdir readline readlink readpipe recv redo ref rename require
		reset return reverse rewinddir rindex rmdir s say scalar seek select send shift shutdown sin sleep socket socketpair sort splice
		split sprintf sqrt srand stat state study sub substr symlink syscall system tell tie tied time times tr truncate try uc ucfirst
		umask undef unless unlink unpack unshift untie until use utime values vec wait waitpid wantarray warn when while write x xor y`
	// special are the subs that Perl calls by itself.
	special = `import unimport isa can BEGIN END INIT CHECK UNITCHECK DESTROY AUTOLOAD CLONE CLONE_SKIP DOES VERSION STDIN STDOUT STDERR
		ARGV ARGVOUT ENV INC SIG`
	// standard are the modules that come with Perl, which one of the same name would hide.
	standard = `B Benchmark Carp Config Cwd Digest Dumpvalue Encode English Env Errno Exporter Fatal Fcntl Memoize O Opcode Safe Socket
		Storable Symbol Test Thread`
)

// names is what a library's parts are called in Perl.
type names struct {
	job         *kit.Job
	support     string
	short, full kit.Names
	plain       kit.Names // a function's name before it made way for a keyword
}

func newNames(job *kit.Job) *names {
	n := &names{job: job, short: kit.Names{}, full: kit.Names{}, plain: kit.Names{}}
	n.short.NameFields(job.Library, "", "", "")
	for key, name := range n.short {
		n.full[key] = name
	}
	modules := model.NewScope(standard)
	for _, p := range job.Packages {
		n.short[p] = modules.Take(model.Camel(p.Name))
		n.namePackage(p)
	}
	n.support = n.short[job.Packages[0]] + "::Graft"
	for _, f := range job.Funcs {
		if f.Role == model.Next {
			n.full[f] = n.support + "::Iterator::next"
		}
	}
	return n
}

func (n *names) namePackage(p *model.Package) {
	take := func(scope model.Scope, within string, key any, name string) {
		n.short[key] = scope.Take(name)
		n.full[key] = within + "::" + n.short[key]
	}
	subs, classes := model.NewScope(keywords, special, "cutover graft_mode graft_set_mode graft_live_handles"), model.NewScope("Graft GoError GoPanic BindingError")
	reserved := model.NewScope(keywords)
	for _, f := range p.Funcs {
		name := model.Snake(f.Name)
		if take(subs, n.short[p], f, name); n.short[f] == name+"_" && reserved.Fresh().Take(name) != name {
			n.plain[f] = name
		}
	}
	for _, c := range p.Constants {
		take(subs, n.short[p], c, model.Upper(c.Name))
	}
	for _, e := range p.Errors {
		take(classes, n.short[p], e, model.ASCII(e.Name))
	}
	for _, t := range p.Types {
		take(classes, n.short[p], t, model.ASCII(t.Name))
		methods := model.NewScope(special)
		for _, f := range t.Methods {
			take(methods, n.full[t], f, f.Snake())
		}
	}
}

// module is what the template of one package's module sees.
type module struct {
	Package                                  *model.Package
	Generated, Fingerprint, Support, Version string
	Exported                                 []string
}

func (n *names) module(p *model.Package) module {
	m := module{Package: p, Generated: n.job.Generated(), Fingerprint: n.job.Fingerprint, Support: n.support, Version: n.job.Version}
	for _, f := range p.Funcs {
		m.Exported = append(m.Exported, n.short[f])
	}
	for _, c := range p.Constants {
		m.Exported = append(m.Exported, n.short[c])
	}
	return m
}

func (n *names) functions() template.FuncMap {
	return template.FuncMap{
		"name":  func(key any) string { return n.short[key] },
		"full":  func(key any) string { return n.full[key] },
		"plain": func(key any) string { return n.plain[key] },
		"dict":  func(level int, f *model.Func) map[string]any { return map[string]any{"Level": level, "Func": f} },
		"pod":   pod, "literal": literal, "describe": n.describe, "shape": n.shape, "synopsis": n.synopsis,
	}
}

func literal(c *model.Constant) string {
	switch c.Kind {
	case model.Bool:
		return map[bool]string{true: "!!1", false: "!!0"}[constant.BoolVal(c.Value)]
	case model.Duration:
		return c.Number() + " / 1_000_000_000"
	case model.String:
		return quote(constant.StringVal(c.Value))
	}
	return c.Number()
}

// quote returns a string literal of the same characters that the glue would make of text.
func quote(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if size == 1 && r == utf8.RuneError {
			r = 0xDC00 + rune(text[0])
		}
		if r < ' ' || r > '~' || strings.ContainsRune(`"\$@`, r) {
			fmt.Fprintf(&b, `\x{%x}`, r)
		} else {
			b.WriteRune(r)
		}
		text = text[size:]
	}
	return `"` + b.String() + `"`
}
