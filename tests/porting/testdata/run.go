// The runner and shorthands for the Go of docs/porting.md. The test adds main.
package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// runs is enough to see a small map in two orders.
const runs = 300

func report(f func() any) {
	first := attempt(f)
	for range runs {
		if attempt(f) != first {
			first = "varies"
			break
		}
	}
	fmt.Println(first)
}

func attempt(f func() any) (result string) {
	defer func() {
		if recover() != nil {
			result = "fails"
		}
	}()
	return encode(f())
}

var re = regexp.MustCompile

func encode(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func decode[T any](text string) (v T) {
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		panic(err)
	}
	return v
}

func upTo(n int) (s []int) {
	for i := range n {
		s = append(s, i)
	}
	return s
}

func evenFirst(a, b int) int { return a%2 - b%2 }

func asText(a, b int) int { return strings.Compare(strconv.Itoa(a), strconv.Itoa(b)) }

// serve forces one order of events that a server allows: all of bob's request runs while ann's waits.
func serve(handle func(name string, wait func()) any) []any {
	var bob any
	ann := handle("ann", func() {
		done := make(chan any)
		go func() { done <- handle("bob", func() {}) }()
		bob = <-done
	})
	return []any{ann, bob}
}
