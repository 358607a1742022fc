package main

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"graft/internal/bind"
	"graft/internal/bind/model"
)

func bindCommand() *cobra.Command {
	var o bind.Options
	cmd := &cobra.Command{
		Use:   "bind PACKAGE... --lang c,perl,python -o DIR",
		Short: "Make Go packages callable from C, Perl and Python",
		Long: `Make Go packages callable from C, Perl and Python, safely across fork.

A PACKAGE is a folder, an import path or a pattern. An import path may end in @VERSION, and NAME= before a
package gives it another name in the hosts. The variables CC, CFLAGS, PERL and PYTHON choose the tools.`,
		Example: `  graft bind ./pricing --lang perl,python -o out
  graft bind strings crypto/md5 ids=github.com/google/uuid@v1.6.0 --lang c -o out`,
		Args: arguments(1, 1000),
		RunE: func(cmd *cobra.Command, args []string) error {
			for i, name := range o.Languages {
				if o.Languages[i] = strings.ToLower(strings.TrimSpace(name)); !slices.Contains(bind.Languages(), o.Languages[i]) {
					return wrongCallf("--lang takes %s, not %q", strings.Join(bind.Languages(), ", "), name)
				}
			}
			switch {
			case o.Output == "":
				return wrongCallf("usage: graft %s", cmd.Use)
			case !regexp.MustCompile(`^(0|[1-9]\d*)(\.(0|[1-9]\d{0,2})){2}$`).MatchString(o.Version):
				return wrongCallf("--version takes three numbers such as 1.2.0, not %q", o.Version)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			var library *model.Library
			o.Packages, o.Described = args, func(l *model.Library) {
				for _, s := range l.Skipped {
					fmt.Fprintf(cmd.ErrOrStderr(), "%s:%d: skipped %s: %s\n", nearby(s.Position.Filename), s.Position.Line, s.Name, s.Reason)
				}
				library = l
			}
			if err := bind.Run(ctx, o); err != nil {
				return err
			}
			for _, p := range library.Packages {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: %s, %s and %s from %s\n", p.Name,
					count(len(p.Funcs), "function"), count(len(p.Types), "type"), count(len(p.Constants), "constant"), p.Path)
			}
			for _, name := range slices.Compact(slices.Sorted(slices.Values(o.Languages))) {
				fmt.Fprintln(cmd.OutOrStdout(), strings.ReplaceAll(bind.Usage(name), "DIR", filepath.Join(o.Output, name)))
			}
			return nil
		},
	}
	cmd.Flags().StringSliceVar(&o.Languages, "lang", bind.Languages(), "the `hosts` to build for, with commas")
	cmd.Flags().StringVarP(&o.Output, "output", "o", "", "the `folder` to write")
	cmd.Flags().StringVar(&o.Version, "version", "0.1.0", "the `version` of the wheel, the tarball and the pkg-config file")
	return cmd
}

// nearby shortens a path that is inside the working folder.
func nearby(path string) string {
	if here, err := os.Getwd(); err == nil {
		return strings.TrimPrefix(path, here+string(filepath.Separator))
	}
	return path
}
