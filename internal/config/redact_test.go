package config

import (
	"strings"
	"testing"
)

func TestBadFromWithNoRedactSection(t *testing.T) {
	_, err := Parse("graft.yaml", []byte("auth: {users: {secret_env: S, from: Authorization}}"))
	if err == nil || !strings.HasSuffix(err.Error(), `"Authorization" is neither header:NAME nor cookie:NAME`) {
		t.Errorf("got %v", err)
	}
}
