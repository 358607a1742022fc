package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"graft/internal/admin"
	"graft/internal/config"
	"graft/internal/gateway"
	"graft/internal/store"
)

func serveCommand() *cobra.Command {
	var file string
	var flags config.Flags
	cmd := &cobra.Command{
		Use:   "serve [-c FILE | --legacy URL [--go URL]]",
		Short: "Run the gateway and its admin API",
		Long: `Run the gateway and its admin API, from a file or from flags.

With --legacy and --go there is one migration, "all", over every route. It starts in shadow.
SIGHUP reloads the file. SIGTERM or Ctrl-C lets the requests under way finish; a second one does not wait.`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := serveConfig(cmd, file, &flags)
			if err != nil {
				return err
			}
			return serve(c, cmd.OutOrStdout(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		},
	}
	addFile(cmd, &file)
	f := cmd.Flags()
	f.StringSliceVar(&flags.Legacy, "legacy", nil, "the legacy service's `URL`, or unix:PATH; repeat it for several servers")
	f.StringSliceVar(&flags.Go, "go", nil, "the Go port's `URL`, likewise")
	f.StringVar(&flags.Listen, "listen", "", "the `address` for clients (default \""+config.DefaultListen+"\")")
	f.StringVar(&flags.Admin, "admin", "", "the `address` of the admin API (default \""+config.DefaultAdmin+"\", or any free port)")
	f.StringVar(&flags.Data, "data", "", "the `folder` for stages and samples (default \""+config.DefaultData+"\")")
	f.StringVar(&flags.Key, "key", "", "the `key` that picks a caller's side: header:NAME, cookie:NAME, query:NAME or ip (default \"ip\")")
	cmd.MarkFlagsMutuallyExclusive("config", "legacy")
	return cmd
}

func serveConfig(cmd *cobra.Command, file string, flags *config.Flags) (*config.Config, error) {
	if cmd.Flags().Changed("legacy") {
		if flags.Key != "" && flags.Go == nil {
			return nil, wrongCallf("--key needs --go")
		}
		c, err := flags.Config()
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

func serve(c *config.Config, stdout io.Writer, log *slog.Logger) (err error) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a log whose reader has gone must not end the gateway

	folder, err := admin.Claim(c.Data)
	if err != nil {
		return err
	}
	defer folder.Release()
	s, err := store.Open(c.Data)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	// The gateway binds first, so that an admin port left to its default gives way to a listener on the same port.
	g, err := gateway.Start(c, gateway.Environment{Store: s, Log: log, Stdout: stdout})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	api, err := admin.Start(c.Admin, g, folder, log)
	if err != nil {
		return errors.Join(err, g.Stop(ctx))
	}
	log.Info("serving", "listen", strings.Join(g.Addresses(), ","), "admin", api.Address(), "data", c.Data)
	logStages(g, log)

	for <-signals == syscall.SIGHUP {
		reload(g, c.File, log)
	}
	log.Info("stopping")
	go func() {
		for <-signals == syscall.SIGHUP {
			continue
		}
		cancel()
	}()
	api.Close()
	return g.Stop(ctx)
}

func reload(g *gateway.Gateway, file string, log *slog.Logger) {
	if file == "" {
		log.Warn("there is no file to reload")
		return
	}
	c, err := config.Load(file)
	if err == nil {
		err = g.Reload(c)
	}
	if err != nil {
		log.Error("the reload failed, and the old configuration is still serving", "error", err)
		return
	}
	log.Info("reloaded", "file", file)
	logStages(g, log)
}

func logStages(g *gateway.Gateway, log *slog.Logger) {
	_, migrations := g.Migrations()
	for _, m := range migrations {
		log.Info("migration", "name", m.Name(), "stage", m.Period().Stage, "held", m.Period().Held)
	}
}
