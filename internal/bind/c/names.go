package c

import (
	"cmp"
	"strings"
	"text/template"

	"graft/internal/bind/kit"
	"graft/internal/bind/model"
)

// keywords are those of C and C++, and the macros of their libraries that are in small letters.
const keywords = `alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
	complex concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
	errno explicit export extern false float for friend goto if imaginary inline int linux long mutable namespace new noexcept noreturn
	not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
	size_t sizeof static static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef
	typeid typename typeof union unix unsigned using virtual void volatile wchar_t while xor xor_eq si_pid si_uid si_value si_addr
	si_status sa_handler st_atime st_ctime st_mtime sa_sigaction si_band si_fd si_int si_ptr si_overrun si_timerid si_utime si_stime
	si_syscall si_arch si_lower si_upper si_pkey int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t char8_t char16_t char32_t
	graft_string graft_bytes graft_time graft_duration graft_context graft_value graft_c_call graft_cutover graft_c_cutover graft_c_legacy graft_c_try`

// included has names from the headers that graft.h includes, which a package's name and one of its symbols may spell together.
const included = `time_t pid_t uid_t clock_t timer_t stack_t sig_t sig_atomic_t pthread_t pthread_kill SIZE_MAX SIZE_WIDTH SIG_BLOCK SIG_UNBLOCK
	SIG_ERR POLL_IN POLL_OUT POLL_ERR POLL_MSG POLL_HUP TRAP_TRACE TRAP_BRANCH`

// api is a library as C sees it, for the templates.
type api struct {
	*kit.Job
	Prefix, Library, Header   string
	Declarations, Definitions []string
	Freed, Callbacks          []*model.Type
	Iterators                 []*model.Func

	names, freers, cutovers kit.Names
	scope                   model.Scope // C has one, for all packages
	defined                 map[*model.Type]bool
}

func newAPI(job *kit.Job) *api {
	a := &api{Job: job, Prefix: job.Name, names: kit.Names{}, freers: kit.Names{}, cutovers: kit.Names{}, scope: model.NewScope(keywords, included), defined: map[*model.Type]bool{}}
	for name := range strings.FieldsSeq(`error_class error_message error_go_type error_stack error_is graft_mode graft_set_mode
		graft_live_handles string_free bytes_free value_free cutover`) {
		a.scope.Take(a.Prefix + "_" + name)
	}
	// Functions choose first, since theirs are the names that people write.
	for _, p := range job.Packages {
		for _, f := range p.Funcs {
			a.names[f] = a.scope.Take(p.Name + "_" + f.Snake())
		}
		for _, c := range p.Constants {
			a.names[c] = a.scope.Take(strings.ToUpper(p.Name) + "_" + model.Upper(c.Name))
		}
		for _, e := range p.Errors {
			a.names[e] = a.scope.Take(strings.ToUpper(p.Name) + "_" + model.Upper(e.Name))
		}
	}
	for _, p := range job.Packages {
		for _, t := range p.Types {
			a.names[t] = a.scope.Take(p.Name + "_" + model.Snake(t.Name))
			for _, f := range t.Methods {
				a.names[f] = a.scope.Take(p.Name + "_" + model.Snake(t.Name) + "_" + f.Snake())
			}
		}
		for _, e := range p.Errors {
			if len(e.Fields.Fields) > 0 {
				a.names[e.Fields] = a.scope.Take(p.Name + "_" + model.Snake(e.Name))
			}
		}
	}
	for _, f := range job.Funcs {
		if f.Cuttable() {
			a.cutovers[f] = a.scope.Take(a.names[f] + "_cutover")
		}
	}
	hidden := []string{keywords} // by a field or a parameter of the same name
	for _, t := range job.Types {
		a.declare(t)
		hidden = append(hidden, a.names[t])
	}
	words := strings.Join(hidden, " ")
	a.names.NameFields(job.Library, words, "", words+" context changed data_ cutover_ key_ legacy_")
	for _, t := range job.Types {
		a.define(t)
	}
	return a
}

func (a *api) functions() template.FuncMap {
	return template.FuncMap{
		"name":  func(key any) string { return a.names[key] },
		"upper": strings.ToUpper, "comment": comment, "literal": literal, "isPointer": isPointer, "forward": a.forward, "invocation": a.invocation,
		"asName": func(e *model.Error) string { return strings.TrimPrefix(a.names[e.Fields], a.Prefix+"_") },
		"prototype": func(f *model.Func) string {
			return "int " + a.names[f] + "(" + cmp.Or(strings.Join(a.parameters(f), ", "), "void") + ")"
		},
		"freer": func(t *model.Type) string {
			if isPointer(t) {
				return "void " + a.freers[t] + "(" + a.spell(t) + "value)"
			}
			return "void " + a.freers[t] + "(" + a.spell(t) + "*value)"
		},
	}
}
