package auth

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"github.com/lestrrat-go/jwx/v3/jws"
)

// earliness is how far an issuer's clock may be ahead. There is no such grace at the other end of a token's life.
const earliness = 5 * time.Second

var (
	refuseMalformed = invalid("the token is not a signed JWT")
	refuseSignature = invalid("no known key signed the token")
	refuseEndless   = invalid("the token has no expiry")
	refuseEarly     = invalid("the token is not valid yet")
	refuseIssuer    = invalid("the token is from another issuer")
	refuseAudience  = invalid("the token is for another audience")
)

// digest stands for a credential. Of a token it leaves the signature out, which anyone can spell in other ways.
type digest [16]byte

func digestOf(text []byte) digest {
	sum := sha256.Sum256(text)
	return digest(sum[:])
}

// verify checks all about a token but whether it is revoked.
func (p *Provider) verify(token []byte) (*Identity, *Refusal) {
	encoded, _, _ := bytes.Cut(token, []byte("."))
	text, err := base64.RawURLEncoding.AppendDecode(nil, encoded)
	var head struct {
		Algorithm string `json:"alg"`
		Key       string `json:"kid"`
	}
	if err != nil || bytes.Count(token, []byte(".")) != 2 || json.Unmarshal(text, &head) != nil {
		return nil, refuseMalformed
	}
	signer, payload := p.keys.verify(token, head.Algorithm, head.Key)
	if signer == nil && p.remote != nil {
		lack := p.remote.demand()
		if signer, payload = p.keys.verify(token, head.Algorithm, head.Key); signer == nil && lack != nil {
			return nil, unavailable(lack)
		}
	}
	if signer == nil {
		return nil, refuseSignature
	}
	c, err := parseClaims(payload)
	if err != nil {
		return nil, refuseMalformed
	}
	now := p.service.now()
	expires, ends := millis(c["exp"])
	starts, known := millis(c["nbf"])
	switch {
	case !ends:
		return nil, refuseEndless
	case now.UnixMilli() >= expires:
		return nil, refuseExpired
	case c["nbf"] != nil && (!known || now.Add(earliness).UnixMilli() < starts):
		return nil, refuseEarly
	case p.Issuer != "" && c["iss"] != p.Issuer:
		return nil, refuseIssuer
	// A token that names an audience is for no one else, even if none is configured (RFC 7519, section 4.1.3).
	case (c["aud"] != nil || p.Audience != nil) && !slices.ContainsFunc(p.Audience, func(want string) bool { return holds(c["aud"], want, false) }):
		return nil, refuseAudience
	}
	id := p.newIdentity(c, payload)
	id.key, id.expires, id.digest = signer, expires, digestOf(token[:bytes.LastIndexByte(token, '.')])
	return id, nil
}

// millis reads a NumericDate. It keeps to what Redis's scores hold exactly.
func millis(value any) (int64, bool) {
	number, _ := value.(json.Number)
	seconds, err := number.Float64()
	return int64(min(max(seconds*1000, 0), 1<<52)), err == nil
}

// verify returns the key that signed a token, and its payload. The token's head only narrows the search: a key is never
// used with an algorithm but its own.
func (r *keyring) verify(token []byte, algorithm, id string) (*key, []byte) {
	for _, k := range r.all() {
		if k.algorithm.String() != algorithm || id != "" && k.id != "" && id != k.id {
			continue
		}
		if payload, err := jws.VerifyCompactFast(k.raw, token, k.algorithm); err == nil {
			return k, payload
		}
	}
	return nil, nil
}
