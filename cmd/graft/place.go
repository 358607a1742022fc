package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"graft/internal/admin"
	"graft/internal/config"
)

// place is the flags by which a command finds its gateway.
type place struct {
	cmd        *cobra.Command
	file, data string
}

func addPlace(cmd *cobra.Command) *place {
	p := &place{cmd: cmd}
	addFile(cmd, &p.file)
	cmd.Flags().StringVar(&p.data, "data", "", "the gateway's data `folder`, if it has no file (default \""+config.DefaultData+"\")")
	cmd.MarkFlagsMutuallyExclusive("config", "data")
	return p
}

func addFile(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVarP(file, "config", "c", config.DefaultFile, "the configuration `file`")
}

func (p *place) client() (admin.Client, error) {
	if p.data != "" {
		return admin.Client{Data: p.data}, nil
	}
	data, err := config.DataOf(p.file)
	if errors.Is(err, os.ErrNotExist) && !p.cmd.Flags().Changed("config") {
		data, err = config.DefaultData, nil
	}
	return admin.Client{Data: data}, err
}

// call makes one request to the gateway's admin API.
func (p *place) call(method, path string, request, result any) error {
	client, err := p.client()
	if err != nil {
		return err
	}
	return client.Call(p.cmd.Context(), method, path, request, result)
}
