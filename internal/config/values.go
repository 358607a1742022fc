package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/message"
)

// The parsers here know no section. Each is given a value without the space around it.

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// compact returns a number and its unit in lower case, with no space between them.
func compact(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), "")) }

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(compact(text))
	if err != nil || duration <= 0 || duration > 365*24*time.Hour {
		return 0, fmt.Errorf("%q is not a time above zero and within a year, with a unit, such as 500ms, 30s, 5m or 2h", text)
	}
	return duration, nil
}

// parsePause is parseDuration for a wait that may be none.
func parsePause(text string) (time.Duration, error) {
	if pause, err := time.ParseDuration(compact(text)); err == nil && pause == 0 {
		return 0, nil
	}
	return parseDuration(text)
}

// between returns a parser of a whole number in a range.
func between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
}

var parseCount, parseMany = between(1, 65535), between(1, 1e9)

// oneOf returns a parser of a word from a list, in any case.
func oneOf[T any](words map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		value, ok := words[strings.ToLower(text)]
		if !ok {
			return value, errors.New(Unknown("value", text, slices.Sorted(maps.Keys(words))))
		}
		return value, nil
	}
}

// among returns a parser of a name from a list, in any case.
func among(names []string) func(string) (string, error) {
	return func(text string) (string, error) {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) }); i >= 0 {
			return names[i], nil
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
	}
}

func parseFilled(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// parseVariable never quotes its text, which may be the secret itself.
func parseVariable(text string) (string, error) {
	if text == "" || strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		return "", errors.New("this is the name of an environment variable, such as JWT_SECRET, and not its value")
	}
	return text, nil
}

// parseWebURL never quotes its text, which may hold a password or be a secret itself.
func parseWebURL(text string) (string, error) {
	if u, err := url.Parse(text); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("this is not an http:// or https:// URL")
	}
	return text, nil
}

func parseTarget(text string) (string, error) {
	if !strings.HasPrefix(text, "/") || strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || c == '#' }) {
		return "", fmt.Errorf("%q is not a path in ASCII that starts with /", text)
	}
	return text, nil
}

func parseCookieName(text string) (string, error) {
	if !message.IsToken(text) {
		return "", fmt.Errorf("%q is not the name of a cookie", text)
	}
	return text, nil
}
