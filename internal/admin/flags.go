package admin

import (
	"fmt"

	"graft/internal/stage"
)

// flagError returns why a migration's flag can pick nobody, or "".
func (s *Server) flagError(m subject) string {
	if m.settings.Flag == "" {
		return ""
	}
	client, _ := s.gateway.Flags()
	if client == nil {
		return "there is no datafile"
	}
	if err := m.settings.CheckFlag(client.Datafile()); err != nil {
		return err.Error()
	}
	return ""
}

// flagWarnings returns what a migration's flag makes of a move, where that may come as a surprise.
func (s *Server) flagWarnings(m subject, to stage.Stage) []string {
	switch flag, problem := m.settings.Flag, s.flagError(m); {
	case flag == "" || to <= 0:
	case to == stage.Done:
		return []string{fmt.Sprintf("at done Go answers everyone, whatever the flag %q says", flag)}
	case problem != "":
		return []string{"Go answers nobody, since the flag cannot be decided: " + problem}
	}
	return nil
}
