package registry

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"graft/internal/upstream"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	endpoints := []*Endpoint{{packed: new(registration).pack()}}
	key := func(n int) string { return fmt.Sprint(strings.Repeat("k", n%3*briefRoom/2), n) }
	rapid.Check(t, func(t *rapid.T) {
		x, model := newIndex(maphash.MakeSeed(), minIndex), map[string]*Route{}
		const keys = 50
		for _, n := range rapid.SliceOfN(rapid.IntRange(-keys, keys), 100, 200).Draw(t, "changes") {
			if n < 0 {
				x.delete(key(-n))
				delete(model, key(-n))
				continue
			}
			if x.full() {
				x = x.grown()
			}
			model[key(n)] = &Route{Key: key(n), Endpoints: endpoints}
			x.set(model[key(n)])
		}
		for n := range keys + 1 {
			if x.get(key(n)) != model[key(n)] || x.count() != len(model) || slices.Contains(x.all(), x.get(key(n))) != (model[key(n)] != nil) {
				t.Fatalf("key %d, among %d where there should be %d", n, x.count(), len(model))
			}
		}
	})
}

func TestExpectFollowsTheTableAsItGrows(t *testing.T) {
	table := newTable(t)
	for i := range 2 * largeIndex {
		host := fmt.Sprint(i, ".test")
		table.register(announce(1, host, ""))
		table.Expect([]byte(host + ":80"))
		large := table.large.Load()
		if (large != nil) != (len(table.routes.slots) >= largeIndex) || large != nil && &large.slots[0] != &table.routes.slots[0] {
			t.Fatalf("with %d routes, Expect has other slots than a lookup", i+1)
		}
	}
}

func TestBriefFollowsItsRoute(t *testing.T) {
	table, pool := newTable(t), upstream.NewPool(upstream.Settings{})
	brief := func() string {
		var b Brief
		r := table.Find([]byte("a"), []byte("/x"), pool, &b)
		if b.Group == nil {
			return "none"
		}
		equal(t, "the group is the route's", b.Group == pool.Only(r.Addresses()[0]), true)
		return fmt.Sprintf("%s,%s,%s", b.App, b.Index, b.Instance)
	}
	for _, step := range []struct {
		port       int
		more, want string
	}{
		{1, "", ",,"},
		{1, `,"app":"x","private_instance_index":0,"private_instance_id":"i"`, "x,0,i"},
		{1, `,"app":"y","tls_port":1`, "y,,"},
		{1, `,"private_instance_id":"` + strings.Repeat("i", briefRoom) + `"`, "none"},
		{1, `,"route_service_url":"https://r"`, "none"},
		{1, `,"app":"z"`, "z,,"},
		{2, "", "none"},
	} {
		table.register(announce(step.port, "a", step.more))
		equal(t, step.more, brief(), step.want)
	}
	table.unregister(announce(2, "a", ""))
	equal(t, "one endpoint again", brief(), "z,,")
	pool = upstream.NewPool(upstream.Settings{})
	equal(t, "with another pool", brief(), "z,,")
}
