package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"graft/flags"
)

// maxQuestion is the longest line that `flags eval` reads.
const maxQuestion = 1 << 20

// typedText spells a number or a boolean.
var typedText = regexp.MustCompile(`^(-?\d+(\.\d+)?|(?i:true|false))$`)

func flagsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flags eval --datafile FILE",
		Short: "Decide feature flags",
		Args:  cobra.NoArgs,
	}
	cmd.AddCommand(evalCommand())
	return cmd
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval --datafile FILE",
		Short: "Decide a flag for each line of standard input",
		Long: `Reads lines of {"flag", "user", "attributes"} and prints a line of {"enabled", "variation", "rule", "variables"} for each.
A line that cannot be read gets {"error"}, and the exit status is then 1. No event is sent.`,
		Example: `  echo '{"flag": "greeting", "user": "ann", "attributes": {"country": "NO"}}' | graft flags eval --datafile flags.yaml --explain`,
		Args:    cobra.NoArgs,
	}
	location := cmd.Flags().String("datafile", "", "the datafile, Optimizely's or the short form: a `path` or a URL")
	explain := cmd.Flags().Bool("explain", false, `add the "reason" for each decision, and its steps as "explanation"`)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *location == "" {
			return wrongCallf("name a path or a URL with --datafile")
		}
		datafile, err := readDatafile(cmd, *location)
		if err != nil {
			return err
		}
		return evalLines(cmd, datafile, *explain)
	}
	return cmd
}

// readDatafile prints the datafile's warnings. It uses no cache, so that it never returns an earlier datafile.
func readDatafile(cmd *cobra.Command, location string) (*flags.Datafile, error) {
	client, err := flags.Open(cmd.Context(), flags.Config{
		Datafile: location, Token: os.Getenv("GRAFT_FLAGS_TOKEN"), Cache: "off", Poll: math.MaxInt64, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range client.Datafile().Warnings() {
		cmd.PrintErrln("warning:", printable(warning))
	}
	return client.Datafile(), client.Close()
}

// flushFirst flushes its output before each read, so that a program that asks one line at a time gets its answer.
type flushFirst struct {
	in  io.Reader
	out *bufio.Writer
}

func (f flushFirst) Read(p []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.in.Read(p)
}

func evalLines(cmd *cobra.Command, datafile *flags.Datafile, explain bool) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	in := bufio.NewReaderSize(transform.NewReader(flushFirst{cmd.InOrStdin(), out}, unicode.BOMOverride(transform.Nop)), maxQuestion)
	bad := 0
	for number, more := 1, true; more; number++ {
		line, err := in.ReadSlice('\n')
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = in.ReadSlice('\n')
		}
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return err
		}
		var q question
		if tooLong {
			err = errors.New("it is over 1 MiB")
		} else if len(bytes.TrimSpace(line)) == 0 {
			continue
		} else {
			q, err = parseQuestion(line)
		}
		if err != nil {
			bad++
			problem := fmt.Sprintf("line %d: %v", number, err)
			cmd.PrintErrln(printable(problem))
			fmt.Fprintf(out, "{\"error\":%s}\n", compactJSON(problem))
			continue
		}
		decision := datafile.Decide(q.flag, q.user)
		if decision.Reason == flags.NotFound {
			cmd.PrintErrf("warning: line %d: the datafile has no flag %q\n", number, q.flag)
		} else if name := q.misquoted(datafile, decision); name != "" && !explain { // an explanation says so itself
			cmd.PrintErrf("warning: line %d: attribute %q is a string: without its quotes, the decision would differ\n", number, name)
		}
		answer, _ := decision.MarshalJSON()
		if explain {
			_, steps := datafile.Explain(q.flag, q.user)
			answer = fmt.Appendf(answer[:len(answer)-1], `,"reason":%q,"explanation":%s}`, decision.Reason, compactJSON(steps))
		}
		_, _ = out.Write(append(answer, '\n')) // the next flush reports a failure
	}
	if err := out.Flush(); err != nil || bad == 0 {
		return err
	}
	return fmt.Errorf("%s could not be read", count(bad, "line"))
}

func compactJSON[T string | []string](value T) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // strings always encode
	return bytes.TrimSpace(b.Bytes())
}

// question is a line of input.
type question struct {
	flag string
	user flags.User
	// unquoted has each string attribute that spells a number or a boolean, as that.
	unquoted map[string]flags.Attribute
}

// misquoted returns an attribute whose quotes may have changed a decision, or "". Spreadsheets put them on every value.
func (q *question) misquoted(datafile *flags.Datafile, given flags.Decision) string {
	differs := func(names []string) bool {
		user := flags.User{ID: q.user.ID, Attributes: slices.Clone(q.user.Attributes)}
		for _, name := range names {
			user.Attributes = append(user.Attributes, q.unquoted[name])
		}
		d := datafile.Decide(q.flag, user)
		return d.Rule != given.Rule || d.Variation != given.Variation
	}
	names := slices.Sorted(maps.Keys(q.unquoted))
	if len(names) == 0 || !differs(names) {
		return ""
	}
	return names[sort.Search(len(names), func(i int) bool { return differs(names[:i+1]) })]
}

func parseQuestion(line []byte) (q question, err error) {
	if !utf8.Valid(line) {
		return q, errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return q, fmt.Errorf("it is not JSON: %w", err)
	}
	fields, ok := value.(map[string]any)
	if !ok || len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0 {
		return q, errors.New(`it must be one object, {"flag", "user", "attributes"}`)
	}
	for key := range fields {
		if key != "flag" && key != "user" && key != "attributes" {
			return q, fmt.Errorf("unknown key %q: a line takes flag, user, attributes", key)
		}
	}
	if q.flag, ok = fields["flag"].(string); !ok {
		return q, errors.New(`"flag" must be a string`)
	}
	// An integer has one spelling, and so one bucket.
	if id, isNumber := fields["user"].(json.Number); isNumber && !strings.ContainsAny(string(id), ".eE") {
		q.user.ID = string(id)
	} else if q.user.ID, ok = fields["user"].(string); !ok {
		return q, errors.New(`"user" must be a string or an integer`)
	}
	attributes, ok := fields["attributes"].(map[string]any)
	if !ok && fields["attributes"] != nil {
		return q, errors.New(`"attributes" must be an object`)
	}
	q.unquoted = map[string]flags.Attribute{}
	for name, value := range attributes {
		q.user.Attributes = append(q.user.Attributes, flags.Any(name, value))
		if text, ok := value.(string); ok && typedText.MatchString(text) {
			q.unquoted[name] = flags.Text(name, text)
		}
	}
	return q, nil
}
