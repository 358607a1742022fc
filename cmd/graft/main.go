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
	"github.com/spf13/pflag"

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
	// Cobra's own commands would answer a wrong call with their help, and succeed.
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = namesCommand

	began := false
	for commands := []*cobra.Command{root}; len(commands) > 0; commands = commands[1:] {
		command := commands[0]
		commands = append(commands, command.Commands()...)
		if action := command.RunE; action != nil {
			command.RunE = func(cmd *cobra.Command, args []string) error {
				began = true
				if err := refuseEmpty(cmd.Flags()); err != nil {
					return err
				}
				return action(cmd, args)
			}
		} else if command.HasSubCommands() {
			command.RunE = needsCommand
		}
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

// needsCommand is the action of a command that only holds others.
func needsCommand(cmd *cobra.Command, _ []string) error {
	cmd.SetOut(cmd.ErrOrStderr())
	return errors.Join(cmd.Help(), errors.New("a command is needed"))
}

// namesCommand accepts the words of a command, such as `flags eval`, or none.
func namesCommand(cmd *cobra.Command, args []string) error {
	found, rest, err := cmd.Root().Find(args)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("unknown command %q for %q", rest[0], found.CommandPath())
	}
	return err
}

// refuseEmpty keeps an unset shell variable from choosing a default: another gateway, or a search in place of a gentle load. A body can
// be empty, and a rollback must not fail for want of a reason.
func refuseEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		empty := f.Value.String() == ""
		if list, ok := f.Value.(pflag.SliceValue); ok {
			empty = len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), "")
		}
		if empty && f.Name != "body" && f.Name != "why" {
			err = wrongCallf("--%s is empty", f.Name)
		}
	})
	return err
}
