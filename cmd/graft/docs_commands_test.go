package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"graft/internal/testrig"
)

var (
	shellWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s"'])+`)
	// graftCall matches a call of graft in a command line, up to what the shell keeps for itself.
	graftCall = regexp.MustCompile(`(?:^|[|&;(] *|sudo )(?:\w+=\S* +)*(?:\S*/)?graft +((?:"[^"]*"|'[^']*'|[^"'|&;<>)])*)`)
	flagName  = regexp.MustCompile(`(?:^|[ \[])(--[a-z][a-z0-9-]*|-[a-zA-Z])\b`)
)

// findCommand returns the command that a line's words name, and the other words.
func findCommand(line string) (*cobra.Command, []string, error) {
	words := shellWord.FindAllString(line, -1)
	for i := range words {
		words[i] = strings.Trim(words[i], `"'`)
	}
	root := rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	cmd, rest, err := root.Find(words)
	cmd.InitDefaultHelpFlag()
	return cmd, rest, err
}

// parseCall does all that a call of graft does before its command runs.
func parseCall(line string) error {
	cmd, rest, err := findCommand(line)
	if err = cmp.Or(err, cmd.ParseFlags(rest)); err != nil || cmd.Flags().Changed("help") {
		return err
	}
	return cmp.Or(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

func hasFlag(cmd *cobra.Command, name string) bool {
	if long, ok := strings.CutPrefix(name, "--"); ok {
		return cmd.Flag(long) != nil
	}
	return cmd.Flags().ShorthandLookup(name[1:]) != nil
}

// parseMention is for a sentence or a synopsis, which may leave out arguments. Its command and flags must exist.
func parseMention(line string) error {
	cmd, rest, err := findCommand(line)
	if err == nil && cmd.HasSubCommands() && len(rest) > 0 && regexp.MustCompile(`^[a-z]+$`).MatchString(rest[0]) {
		err = fmt.Errorf("%s has no command %s", cmd.CommandPath(), rest[0])
	}
	for _, flag := range flagName.FindAllStringSubmatch(line, -1) {
		if err == nil && !hasFlag(cmd, flag[1]) {
			err = fmt.Errorf("%s has no flag %s", cmd.CommandPath(), flag[1])
		}
	}
	return err
}

func TestCommandLinesInTheManualParse(t *testing.T) {
	t.Parallel()
	for _, wrong := range []string{"stat", "status --jsn", "move all", "ramp http://a --step soon", "serve -c a --legacy b"} {
		if parseCall(wrong) == nil {
			t.Errorf("the call %q passes", wrong)
		}
	}
	for _, wrong := range []string{"stat", "flags evl", "status [NAME] [--jsn]", "serve [-z FILE]"} {
		if parseMention(wrong) == nil {
			t.Errorf("the mention %q passes", wrong)
		}
	}

	// The examples in --help count as pages.
	texts, commands := manual(t), []*cobra.Command{rootCommand()}
	for i := 0; i < len(commands); i++ {
		commands = append(commands, commands[i].Commands()...)
		texts[commands[i].CommandPath()+" --help"] = "```sh\n" + commands[i].Example + "\n```"
	}
	calls, mentions := 0, 0
	for page, text := range texts {
		blocks, prose := testrig.Blocks(text)
		for _, b := range blocks {
			for _, c := range b.Commands() {
				for _, call := range graftCall.FindAllStringSubmatch(c.Text, -1) {
					calls++
					if err := parseCall(call[1]); err != nil {
						t.Errorf("%s:%d: graft %s: %v", page, b.Line, call[1], err)
					}
				}
			}
		}
		for _, mention := range regexp.MustCompile("`(?:bin/)?graft\\s([^`]+)`").FindAllStringSubmatch(prose, -1) {
			mentions++
			if err := parseMention(mention[1]); err != nil {
				t.Errorf("%s: %s: %v", page, mention[0], err)
			}
		}
		// A table of flags has them in its first column.
		for _, cell := range regexp.MustCompile("(?m)^\\| `-[^|]*").FindAllString(prose, -1) {
			for _, flag := range flagName.FindAllStringSubmatch(strings.ReplaceAll(cell, "`", " "), -1) {
				if !slices.ContainsFunc(commands, func(c *cobra.Command) bool { return hasFlag(c, flag[1]) }) && !strings.HasPrefix(page, "examples/") {
					t.Errorf("%s: no command has the flag %s", page, flag[1])
				}
			}
		}
	}
	if calls < 30 || mentions < 60 {
		t.Errorf("only %d calls and %d mentions were found", calls, mentions)
	}
}
