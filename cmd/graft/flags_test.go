package main

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"graft/flags"
)

// A program that writes one line and waits must get its answer, also after a line that is too long.
func TestEvalAnswersEachLineAsItComes(t *testing.T) {
	datafile, err := flags.Parse([]byte("flags: {f: on}"))
	if err != nil {
		t.Fatal(err)
	}
	in, questions := io.Pipe()
	answers, out := io.Pipe()
	defer answers.Close()
	defer questions.Close()
	cmd := new(cobra.Command)
	cmd.SetIn(in)
	cmd.SetOut(out)
	cmd.SetErr(io.Discard)
	go func() { out.CloseWithError(evalLines(cmd, datafile, false)) }()
	const question = `{"flag": "f", "user": "ann"}`
	reader := bufio.NewReader(answers)
	for _, c := range [][2]string{
		{"\ufeff" + question + "\r", `"enabled":true`},
		{strings.Repeat("x", maxQuestion), "line 2: it is over 1 MiB"},
		{strings.Replace(question, "ann", "\xe9", 1), "line 3: it is not UTF-8"},
		{question, `"enabled":true`},
	} {
		_, _ = io.WriteString(questions, c[0]+"\n")
		if answer, err := reader.ReadString('\n'); !strings.Contains(answer, c[1]) {
			t.Fatalf("got %q, %v, want %s", answer, err, c[1])
		}
	}
}
