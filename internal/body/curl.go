package body

import (
	"fmt"
	"slices"
	"strings"
)

// Curl returns one line for a POSIX shell that repeats the request against base, such as http://127.0.0.1:8080.
// Secrets stay as placeholders. A body that was not kept is read from a file named request-body.
func (s *Sample) Curl(base string) string {
	words := []string{"curl", "-i"}
	add := func(option, value string) { words = append(words, option, quote(value)) }
	hasBody, kept := s.Body.Size > 0, s.Body.Text != ""
	switch {
	case s.Method == "HEAD" && !hasBody:
		words = append(words, "--head")
	case s.Method != "GET" || hasBody:
		add("-X", s.Method)
	}

	target := string(s.Target)
	if !strings.HasPrefix(target, "/") || !isPrintable(target) || strings.ContainsAny(target, " #") {
		// As part of a URL, curl would refuse, cut or encode it.
		add("--request-target", target)
		target = "/"
	}
	if strings.ContainsAny(base+target, "[]{}") {
		words = append(words, "--globoff")
	}
	if strings.Contains(target, "/.") {
		words = append(words, "--path-as-is")
	}
	words = append(words, quote(strings.TrimSuffix(base, "/")+target))

	has := func(name string) bool {
		return slices.ContainsFunc(s.Headers, func(f Field) bool { return strings.EqualFold(f.Name, name) })
	}
	if s.Host != "" && !has("Host") {
		add("-H", "Host: "+string(s.Host))
	}
	for _, f := range s.Headers {
		switch name := strings.ToLower(f.Name); {
		case name == "content-length" && hasBody, name == "transfer-encoding", (name == "content-encoding" || name == "grpc-encoding") && kept:
			// The body is stored decoded, and curl frames it.
		case strings.HasPrefix(name, "@"):
			// No header has such a name, and curl would read it as that of a file.
		case f.Value == "":
			add("-H", f.Name+";")
		default:
			add("-H", f.Name+": "+string(f.Value))
		}
	}
	// An empty header stops curl from adding its own.
	for _, name := range [...]string{"Accept", "User-Agent", "Content-Type"} {
		if !has(name) && (hasBody || name != "Content-Type") {
			add("-H", name+":")
		}
	}
	if has("Accept-Encoding") {
		words = append(words, "--compressed")
	}

	// Linux limits the length of an argument, but printf is built into the shell.
	const maxArgument = 32 << 10
	switch text := string(s.Body.Text); {
	case !hasBody:
	case !kept:
		add("--data-binary", "@request-body")
	case isPrintable(text) && len(text) <= maxArgument:
		add("--data-raw", text)
	default:
		words = slices.Insert(words, 0, printf(text), "|")
		add("--data-binary", "@-")
	}
	return strings.Join(words, " ")
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// quote returns text as one word of printable ASCII.
func quote(text string) string {
	switch {
	case !isPrintable(text):
		return `"$(` + printf(text) + `)"`
	case text != "" && strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz@-") == "":
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// printf returns a command that writes text. The shorter $'...' is not in every shell.
func printf(text string) string {
	format := []byte("printf '")
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\n':
			format = append(format, `\n`...)
		case c == '%' || c == '\\':
			format = append(format, c, c)
		case c < ' ' || c > '~' || c == '\'' || c == '-' && i == 0:
			format = fmt.Appendf(format, `\%03o`, c)
		default:
			format = append(format, c)
		}
	}
	return string(append(format, '\''))
}
