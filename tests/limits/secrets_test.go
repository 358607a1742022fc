package limits

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

func TestSizeOfSecrets(t *testing.T) {
	t.Parallel()
	s := startShadow(t)
	// shown says what is left of a difference that has no secret, given the JSON of the secrets in its request.
	shown := func(secrets string) string {
		s.send("POST", "/", `{"token":`+secrets+`}`, answers{asJSON, "", `{"fruit":"quince"}`, `{"fruit":"medlar"}`})
		diffs := s.run("diffs", "m", "--json")
		return fmt.Sprintf("path %t, values %t", strings.Contains(diffs, "$.fruit"), strings.Contains(diffs, "quince") || strings.Contains(diffs, "medlar"))
	}
	const within, past = "path true, values true", "path true, values false"
	bothSides(t, "one secret", 256*kb, within, past, func(n int) string { return shown(`"` + pad("", "", n) + `"`) })
	// How many spellings a token has depends on its letters, so the manual's number is a round one.
	around(t, "tokens of 32 bytes", 23_000, 25_000, within, past, func(n int) string {
		tokens := make([]string, n)
		for i := range tokens {
			tokens[i] = fmt.Sprintf(`"%.16x"`, sha256.Sum256(fmt.Append(nil, i)))
		}
		return shown("[" + strings.Join(tokens, ",") + "]")
	})
}
