// A Multipath TCP listener, which is Go's default, makes every connection cost more and few clients speak it.
//go:debug multipathtcp=0

// Command graft moves a live service to Go, one route or one function at a time.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"graft/internal/memory"
)

// Exit codes.
const (
	exitFailure   = 1
	exitWrongCall = 2
)

func main() { os.Exit(run()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "graft",
		Short: "Move a live service to Go, and prove each step on real traffic",
		Example: `  graft serve --legacy http://127.0.0.1:5000 --go http://127.0.0.1:6000
  graft status
  graft diffs all`,
		Version:       ownBuild().Version,
		SilenceErrors: true, SilenceUsage: true,
	}
	root.AddCommand(serveCommand(), checkCommand(), statusCommand(), diffsCommand(), acceptCommand(), replayCommand(), moveCommand(), rollbackCommand(), lockoutsCommand(), historyCommand())
	root.AddCommand(routesCommand(), dashboardCommand(), bindCommand(), flagsCommand(), rampCommand(), reportCommand(), initCommand(), versionCommand())
	return root
}

func run() int {
	memory.Fit()
	root := rootCommand()
	began := false
	for commands := slices.Clone(root.Commands()); len(commands) > 0; commands = commands[1:] {
		command := commands[0]
		commands = append(commands, command.Commands()...)
		action := command.RunE
		command.RunE = func(cmd *cobra.Command, args []string) error {
			began = true
			return action(cmd, args)
		}
	}
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		cmd.SetOut(cmd.ErrOrStderr())
		return errors.Join(cmd.Help(), errors.New("a command is needed"))
	}

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "graft:", err)
	if began && !errors.As(err, new(wrongCall)) {
		return exitFailure
	}
	fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
	return exitWrongCall
}

// wrongCall is a mistake in a command's arguments.
type wrongCall struct{ error }

func wrongCallf(format string, args ...any) error { return wrongCall{fmt.Errorf(format, args...)} }

// arguments accepts a number of arguments within a range, none of them empty.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			if arg == "" {
				return errors.New("an argument is empty")
			}
		}
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: graft %s", cmd.Use)
		}
		return nil
	}
}
