package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"graft/internal/config"
)

func initCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "init [-c FILE | --schema]",
		Short: "Write a starter configuration, and its schema for editors",
		Args:  arguments(0, 0),
	}
	addFile(cmd, &file)
	onlySchema := cmd.Flags().Bool("schema", false, "print the JSON Schema, and write no file")
	cmd.MarkFlagsMutuallyExclusive("config", "schema")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out := cmd.OutOrStdout()
		if *onlySchema {
			_, err := out.Write(config.Schema)
			return err
		}
		if filepath.Base(file) == config.SchemaFile {
			return wrongCallf("-c takes the name of the configuration, such as %s", config.DefaultFile)
		}
		if err := writeNew(file, config.Starter); errors.Is(err, os.ErrExist) {
			return fmt.Errorf("%s is already there, and was left as it is: name another with -c", file)
		} else if err != nil {
			return err
		}
		serve := "graft serve"
		if file != config.DefaultFile {
			serve += " -c " + file
		}
		fmt.Fprintf(out, "wrote %s: put your two services under `upstreams`, and run `%s`\n", file, serve)

		schema := filepath.Join(filepath.Dir(file), config.SchemaFile)
		err := writeNew(schema, config.Schema)
		if err == nil {
			fmt.Fprintf(out, "wrote %s, which gives editors completion\n", schema)
		} else if !errors.Is(err, os.ErrExist) {
			return err
		} else if old, _ := os.ReadFile(schema); !bytes.Equal(old, config.Schema) {
			cmd.PrintErrf("warning: %s is not this graft's, and was left as it is: `graft init --schema` prints that\n", schema)
		}
		return nil
	}
	return cmd
}

// writeNew makes a file where there is none, nor a link. After a failure there is still none.
func writeNew(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
