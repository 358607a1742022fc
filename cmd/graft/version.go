package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// build is what `graft version --json` prints.
type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// ownBuild reads what Go has stamped into the binary from git, so that no way of building needs a flag for it.
func ownBuild() build {
	b := build{Version: "devel", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return b
	}
	if v := info.Main.Version; v != "" && v != "(devel)" {
		b.Version = v
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			b.Commit = setting.Value
		}
	}
	return b
}

func (b build) String() string { return fmt.Sprintf("graft %s (%s, %s)", b.Version, b.Go, b.Platform) }

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version [--json]", Short: "Print the version of this binary", Args: arguments(0, 0)}
	asJSON := addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), ownBuild())
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), ownBuild())
		return err
	}
	return cmd
}
