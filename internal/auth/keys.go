package auth

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
)

const (
	// maxDocument bounds a key file, a JWKS, and an answer about a session or a login.
	maxDocument = 1 << 20
	// maxKeys bounds the keys in one of them. A token that names no key is tried with each.
	maxKeys = 200
)

// Algorithms are those that a shared secret or an RSA key can be given. Any other key has only one.
var Algorithms = []string{"HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}

// key is a public key or a shared secret, with the one algorithm that it is used by.
type key struct {
	id        string // "" if it has none
	algorithm jwa.SignatureAlgorithm
	raw       any
	// gone is set when its source no longer has it, which ends the tokens that it signed.
	gone atomic.Bool
}

// newKey gives a key its own algorithm if it names one, or else the preferred one if that fits, or else the usual one.
func newKey(id string, raw any, own, preferred string) (*key, error) {
	var fitting []string
	switch k := raw.(type) {
	case []byte:
		if fitting = Algorithms[:3]; len(k) == 0 {
			return nil, errors.New("a secret is empty")
		}
	case *rsa.PublicKey:
		if fitting = Algorithms[3:]; k.N.BitLen() < 2048 {
			return nil, fmt.Errorf("an RSA key has %d bits, and 2048 is the least", k.N.BitLen())
		}
	case *ecdsa.PublicKey:
		fitting = map[int][]string{256: {"ES256"}, 384: {"ES384"}, 521: {"ES512"}}[k.Params().BitSize]
	case ed25519.PublicKey:
		fitting = []string{"EdDSA", "Ed25519"}
	}
	if fitting == nil {
		return nil, errors.New("a key is not RSA, ECDSA or Ed25519")
	}
	if !slices.Contains(fitting, preferred) {
		preferred = fitting[0]
	}
	algorithm, known := jwa.LookupSignatureAlgorithm(cmp.Or(own, preferred))
	if !known || !slices.Contains(fitting, algorithm.String()) {
		return nil, fmt.Errorf("a key is for %.20q, and not for %s", own, strings.Join(fitting, " or "))
	}
	return &key{id: id, algorithm: algorithm, raw: raw}, nil
}

func (k *key) equal(other *key) bool {
	if k.id != other.id || k.algorithm != other.algorithm {
		return false
	}
	if public, ok := k.raw.(interface{ Equal(crypto.PublicKey) bool }); ok {
		return public.Equal(other.raw)
	}
	return bytes.Equal(k.raw.([]byte), other.raw.([]byte))
}

func readDocument(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(text) > maxDocument {
		return nil, errors.New("it is larger than 1 MB")
	}
	return text, err
}

func readKeyFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readDocument(f)
}

// CheckKeyFile reports what is wrong with a key file.
func CheckKeyFile(path string) error {
	text, err := readKeyFile(path)
	if err == nil {
		if _, err = parseKeys(text, "", true); err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}
	return err
}

// parseKeys reads a JWKS, a JWK, or keys and certificates in PEM. It passes over keys that cannot verify a token, as long as
// one can. Its errors quote nothing, since the text may be secret.
func parseKeys(text []byte, preferred string, secretsToo bool) (keys []*key, err error) {
	text = bytes.TrimPrefix(text, byteOrderMark)
	var set struct{ Keys []json.RawMessage }
	isPEM := json.Unmarshal(text, &set) != nil
	if isPEM {
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			set.Keys = append(set.Keys, pem.EncodeToMemory(block))
		}
	} else if set.Keys == nil {
		set.Keys = append(set.Keys, text)
	}
	if len(set.Keys) > maxKeys {
		return nil, fmt.Errorf("it has more than %d keys", maxKeys)
	}
	err = errors.New("it has no key, in PEM or as a JWKS")
	for _, one := range set.Keys {
		if k, why := parseKey(one, isPEM, preferred, secretsToo); why != nil {
			err = why
		} else {
			keys = append(keys, k)
		}
	}
	if keys == nil {
		return nil, err
	}
	return keys, nil
}

var byteOrderMark = []byte("\ufeff")

func parseKey(text []byte, isPEM bool, preferred string, secretsToo bool) (*key, error) {
	parsed, err := jwk.ParseKey(text, jwk.WithPEM(isPEM))
	var raw any
	if err == nil {
		raw, err = jwk.PublicRawKeyOf(parsed)
	}
	if err != nil {
		return nil, errors.New("a key is malformed, of an unknown kind, or RSA of less than 2048 bits")
	}
	if use, _ := parsed.KeyUsage(); use != "" && use != "sig" {
		return nil, errors.New("a key is not for signatures")
	}
	if _, secret := raw.([]byte); secret && !secretsToo {
		return nil, errors.New("a key is a shared secret, which anyone who can fetch it could sign with")
	}
	id, _ := parsed.KeyID()
	var own string
	if algorithm, ok := parsed.Algorithm(); ok {
		own = algorithm.String()
	}
	return newKey(id, raw, own, preferred)
}

// The sources of keys.
const (
	fromSecrets = iota
	fromFile
	fromJWKS
	fromSigning
	sources
)

// keyring is a provider's keys.
type keyring struct {
	mu       sync.Mutex
	bySource [sources][]*key
	joined   atomic.Pointer[[]*key]
}

func (r *keyring) all() []*key { return *r.joined.Load() }

// set replaces the keys of one source. Those that stay are still the keys of the tokens in the cache.
func (r *keyring) set(source int, keys []*key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.bySource[source]
	for i, k := range keys {
		if at := slices.IndexFunc(old, k.equal); at >= 0 {
			keys[i] = old[at]
		}
	}
	r.bySource[source] = keys
	joined := slices.Concat(r.bySource[:]...)
	r.joined.Store(&joined)
	for _, k := range old {
		k.gone.Store(!slices.Contains(keys, k))
	}
}
