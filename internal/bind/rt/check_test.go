package rt

import (
	"os"
	"strings"
	"testing"

	"graft/internal/compare"
)

func TestStoredRules(t *testing.T) {
	want, _ := compare.Compile([]compare.Rule{{Path: "$.total", As: "number", Within: "0.01"}})
	if got, err := publishedRules("../../../tests/install/testdata/formats/data/functions", "totals"); err != nil || got.Fingerprint() != want.Fingerprint() {
		t.Errorf("got %v, %v", got, err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/m.rules", []byte(`{"version": 2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := publishedRules(dir, "m"); err == nil || !strings.Contains(err.Error(), "format 2, from a later graft") {
		t.Errorf("a later format gives %v", err)
	}
}
