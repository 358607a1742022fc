package registry

import "testing"

// A real gateway wrote the file. Only the time of its one refresh was changed, to the year 2200.
func TestStoredSnapshot(t *testing.T) {
	table := newTable(t)
	table.settings.Snapshot = "testdata/routes-1.snapshot"
	if err := table.restore(); err != nil {
		t.Fatal(err)
	}
	r := table.Lookup([]byte("cart.example.com"), []byte("/v1/items"))
	if r == nil || len(r.Endpoints) != 1 {
		t.Fatalf("the table holds %v", listing(table))
	}
	e := r.Endpoints[0]
	equal(t, "the endpoint", []string{r.Key, e.address(), e.App(), e.Instance()}, []string{"cart.example.com/v1", "192.0.2.7:61001", "cart", "cart-0"})
}
