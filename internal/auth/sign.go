package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
)

// Signing says how graft signs tokens of its own.
type Signing struct {
	// Algorithm is a key of Generators.
	Algorithm string
	// Lifetime is that of a token, and Rotate how long a key signs.
	Lifetime, Rotate time.Duration
	// Publish is the path of the JWKS.
	Publish string
}

// Generators make a key for each algorithm that graft signs by.
var Generators = map[string]func() (crypto.Signer, error){
	"RS256": func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 2048) },
	"ES256": func() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) },
	"EdDSA": func() (crypto.Signer, error) {
		_, private, err := ed25519.GenerateKey(rand.Reader)
		return private, err
	},
}

// storedKey is a row of the table of keys. Each replica makes its own, and shares only what has a name in JSON.
type storedKey struct {
	ID       string          `json:"id"`
	Provider string          `json:"provider"`
	Public   json.RawMessage `json:"public"`
	Expires  int64           `json:"expires"`
	private  []byte
	starts   int64
}

// signer is the key that signs now, and all that may have signed a token which is still valid.
type signer struct {
	id      string
	private any
	expires int64
	public  []json.RawMessage
}

// storedKeys returns those of a provider that have not expired, or with "" those of all.
func (s *Service) storedKeys(provider string) (keys []storedKey, err error) {
	err = s.ledger.Each(func(rows *sql.Rows) error {
		var k storedKey
		var public []byte
		err := rows.Scan(&k.ID, &k.Provider, &public, &k.private, &k.starts, &k.Expires)
		k.Public = public
		keys = append(keys, k)
		return err
	}, `SELECT id, provider, public, private, starts, expires FROM keys WHERE expires > ? AND ? IN (provider, '') ORDER BY starts, id`,
		s.now().UnixMilli(), provider)
	return keys, err
}

// storeKey draws on a full disk's reserve: without its keys a gateway cannot start, and refuses a new replica's tokens.
func (s *Service) storeKey(k storedKey) error {
	return s.ledger.Insist(func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET expires = excluded.expires WHERE expires < excluded.expires`,
			k.ID, k.Provider, string(k.Public), k.private, k.starts, k.Expires)
		return err
	})
}

// rotate sees to it that there is a key that signs now, and one to follow it. That one is published for a whole period before
// it signs, so that whoever caches the JWKS knows it in time.
func (p *Provider) rotate() error {
	if p.Sign == nil {
		return nil
	}
	s, now, period := p.service, p.service.now().UnixMilli(), p.Sign.Rotate.Milliseconds()
	keys, err := s.storedKeys(p.Name)
	if err != nil {
		return err
	}
	var current, next storedKey
	for _, k := range slices.Backward(keys) {
		var public struct{ Alg string }
		switch _ = json.Unmarshal(k.Public, &public); {
		case k.private == nil, public.Alg != p.Sign.Algorithm, k.starts+period <= now, k.starts > now+period:
		case k.starts > now:
			next = k
		case current.ID == "":
			current = k
		}
	}
	changed, starts := false, now
	for _, k := range []*storedKey{&current, &next} {
		if k.ID == "" {
			if *k, err = p.generate(starts); err != nil {
				return err
			}
		}
		starts = k.starts + period
		if expires := starts + p.Sign.Lifetime.Milliseconds(); k.Expires < expires {
			k.Expires, changed = expires, true
			if err := s.storeKey(*k); err != nil {
				return err
			}
		}
	}
	if changed {
		_, err := s.ledger.Exec(`DELETE FROM keys WHERE expires <= ?`, now)
		if err = errors.Join(err, s.ledger.Sync()); err != nil {
			s.log.Warn("a new signing key is in use, and might not outlast a loss of power", "auth", p.Name, "error", err)
		}
		s.replicas.shareKeys()
	}
	return p.loadKeys(&current)
}

func (p *Provider) generate(starts int64) (storedKey, error) {
	k := storedKey{ID: rand.Text(), Provider: p.Name, starts: starts}
	private, err := Generators[p.Sign.Algorithm]()
	if err != nil {
		return k, err
	}
	public, err := jwk.Import(private.Public())
	if err != nil {
		return k, err
	}
	if err := errors.Join(public.Set(jwk.KeyIDKey, k.ID), public.Set(jwk.AlgorithmKey, p.Sign.Algorithm), public.Set(jwk.KeyUsageKey, "sig")); err != nil {
		return k, err
	}
	if k.Public, err = json.Marshal(public); err == nil {
		k.private, err = x509.MarshalPKCS8PrivateKey(private)
	}
	return k, err
}

// loadKeys puts the stored keys in force. With nil, the one that signs stays the same.
func (p *Provider) loadKeys(current *storedKey) error {
	p.loading.Lock()
	defer p.loading.Unlock()
	stored, err := p.service.storedKeys(p.Name)
	if err != nil {
		return err
	}
	var next signer
	if old := p.signer.Load(); old != nil {
		next = *old
	}
	if current != nil {
		if next.id != current.ID {
			if next.private, err = x509.ParsePKCS8PrivateKey(current.private); err != nil {
				return err
			}
		}
		next.id, next.expires = current.ID, current.Expires
	}
	var keys []*key
	next.public = nil
	inForce := p.keys.all() // once, since a fetch may change it
	for _, k := range stored {
		var parsed *key
		if at := slices.IndexFunc(inForce, func(known *key) bool { return known.id == k.ID }); at >= 0 {
			parsed = inForce[at]
		} else if parsed, err = parseKey(k.Public, false, "", false); err != nil {
			continue // one replica's mistake must not stop the others
		}
		keys, next.public = append(keys, parsed), append(next.public, k.Public)
	}
	p.keys.set(fromSigning, keys)
	p.signer.Store(&next)
	return nil
}

// Published returns the JWKS of the providers that publish at a path.
func Published(providers []*Provider, path string) []byte {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	for _, p := range providers {
		if p.Sign != nil && p.Sign.Publish == path {
			set.Keys = append(set.Keys, p.signer.Load().public...)
		}
	}
	text, _ := json.Marshal(set) // each key has been parsed
	return text
}

// Registered are the claims that Issue sets by itself.
var Registered = []string{"aud", "exp", "iat", "iss", "jti", "nbf"}

// Issue signs a token.
func (p *Provider) Issue(given map[string]any) ([]byte, error) {
	s, now := p.signer.Load(), p.service.now()
	c := maps.Clone(given)
	c["iat"], c["exp"], c["jti"] = now.Unix(), min(now.Add(p.Sign.Lifetime).Unix(), s.expires/1000), rand.Text()
	if p.Issuer != "" {
		c["iss"] = p.Issuer
	}
	if len(p.Audience) == 1 {
		c["aud"] = p.Audience[0]
	} else if p.Audience != nil {
		c["aud"] = p.Audience
	}
	payload, err := json.Marshal(c)
	head := jws.NewHeaders()
	if err := errors.Join(err, head.Set(jws.KeyIDKey, s.id), head.Set(jws.TypeKey, "JWT")); err != nil {
		return nil, err
	}
	algorithm, _ := jwa.LookupSignatureAlgorithm(p.Sign.Algorithm)
	token, err := jws.Sign(payload, jws.WithKey(algorithm, s.private, jws.WithProtectedHeaders(head)))
	if len(token) > maxCredential {
		return nil, errors.New("the claims make a token of more than 16 KB")
	}
	return token, err
}
