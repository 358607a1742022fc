package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"graft/internal/config"
)

func serveCommand() *cobra.Command {
	var file string
	var noFile config.NoFile
	cmd := &cobra.Command{
		Use:   "serve [-c FILE | --legacy URL [--go URL]]",
		Short: "Run the gateway and its admin API",
		Long: `Run the gateway and its admin API, from a file or from flags.

With --legacy and --go there is one migration, "all", over every route. It starts in shadow.
SIGHUP reloads the file, and SIGUSR2 hands over to a new binary. SIGTERM or Ctrl-C fails /health and lets the
requests under way finish; a second one does not wait.`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			from, err := inherit()
			if err != nil {
				return err
			}
			defer func() { from.tell(err) }()
			c, err := serveConfig(cmd, file, &noFile)
			if err != nil {
				return err
			}
			return serve(c, from, cmd.OutOrStdout(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		},
	}
	addFile(cmd, &file)
	f := cmd.Flags()
	f.StringSliceVar(&noFile.Legacy, "legacy", nil, "the legacy service's `URL`, or unix:PATH; repeat it for several servers")
	f.StringSliceVar(&noFile.Go, "go", nil, "the Go port's `URL`, likewise")
	f.StringVar(&noFile.Listen, "listen", "", "the `address` for clients (default \""+config.DefaultListen+"\")")
	f.StringVar(&noFile.Admin, "admin", "", "the `address` of the admin API (default \""+config.DefaultAdmin+"\", or any free port)")
	f.StringVar(&noFile.Data, "data", "", "the `folder` for stages and samples (default \""+config.DefaultData+"\")")
	f.StringVar(&noFile.Key, "key", "", "the `key` that picks a caller's side: header:NAME, cookie:NAME, query:NAME or ip (default \"ip\")")
	cmd.MarkFlagsMutuallyExclusive("config", "legacy")
	return cmd
}

func serveConfig(cmd *cobra.Command, file string, noFile *config.NoFile) (*config.Config, error) {
	if cmd.Flags().Changed("legacy") {
		if noFile.Key != "" && noFile.Go == nil {
			return nil, wrongCallf("--key needs --go")
		}
		c, err := noFile.Config()
		if err != nil {
			return nil, wrongCall{err}
		}
		return c, nil
	}
	for _, name := range []string{"go", "listen", "admin", "data", "key"} {
		if cmd.Flags().Changed(name) {
			return nil, wrongCallf("--%s goes with --legacy; with a file, set it in the file", name)
		}
	}
	c, err := config.Load(file)
	if errors.Is(err, os.ErrNotExist) && !cmd.Flags().Changed("config") {
		return nil, fmt.Errorf("there is no %s here: name a file with -c, or start with --legacy URL --go URL", file)
	}
	return c, err
}
