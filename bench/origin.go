//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const largeSize = 500_000

// origin is the nginx behind every contender. Its exported fields fill in conf/origin.conf.
type origin struct {
	Dir        string
	Legacy, Go string // the addresses of the two sides
	Cores      int
	Slots      int
	Small      string

	// The same value with its keys in opposite orders, so that comparing the
	// bytes settles nothing and the structural comparison has to run.
	LegacyJSON, GoJSON string

	replies map[string]string // what Legacy answers, by path
	process *process
}

func startOrigin(ctx context.Context, dir, cpu string) (*origin, error) {
	addrs, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	o := &origin{
		Dir: dir, Legacy: addrs[0], Go: addrs[1], Cores: 1, Slots: 8192,
		Small: "Hello, world!", LegacyJSON: orderJSON(false), GoJSON: orderJSON(true),
	}
	large := strings.Repeat("0123456789", largeSize/10)
	o.replies = map[string]string{"/small": o.Small, "/large": large, "/json": o.LegacyJSON}

	// Started by root, nginx serves as nobody, who must be able to read this whatever the umask.
	file := filepath.Join(dir, "large")
	if err := os.WriteFile(file, []byte(large), 0o644); err != nil {
		return nil, err
	}
	for _, path := range []string{dir, file} {
		if err := os.Chmod(path, 0o755); err != nil {
			return nil, err
		}
	}
	conf, err := writeConf(dir, "origin.conf", o)
	if err != nil {
		return nil, err
	}
	o.process, err = start(ctx, dir, cpu, nginxCommand(conf), answersOK(client, "http://"+o.Legacy+"/small"))
	return o, err
}

// orderJSON returns a reply of just over 1 KB, shaped like an API's: nested
// objects, a list, and every kind of scalar.
func orderJSON(reverseKeys bool) string {
	object := func(members ...string) string {
		if reverseKeys {
			slices.Reverse(members)
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	var items []string
	for i := range 6 {
		items = append(items, object(
			fmt.Sprintf(`"sku":"SKU-%06d"`, 104729*(i+1)),
			fmt.Sprintf(`"name":"Stainless steel bracket, size %d"`, i+1),
			fmt.Sprintf(`"quantity":%d`, i+1),
			fmt.Sprintf(`"price":%d.95`, 7*i+4),
			`"tags":["hardware","sale"]`,
		))
	}
	return object(
		`"id":8410327`,
		`"status":"confirmed"`,
		`"created":"2024-05-17T09:41:07Z"`,
		`"paid":true`,
		`"coupon":null`,
		`"customer":`+object(
			`"id":55102`,
			`"name":"Alex Example"`,
			`"email":"alex@example.com"`,
			`"address":`+object(`"street":"12 Harbour Road"`, `"city":"Wellington"`, `"postcode":"6011"`, `"country":"NZ"`),
		),
		`"items":[`+strings.Join(items, ",")+`]`,
		`"note":"Leave it with the neighbour if nobody is in."`,
		`"currency":"NZD"`,
		`"total":593.95`,
	)
}
