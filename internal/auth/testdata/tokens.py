"""PyJWT as the other party: `sign DIR` makes keys and tokens, and `verify JWKS TOKEN` prints a token's claims."""

import json
import pathlib
import sys
import time

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa


def sign(folder: pathlib.Path) -> None:
    """Write each algorithm's public key, and print a token for each."""
    shared = rsa.generate_private_key(65537, 2048)
    keys: dict[
        str, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
    ] = {
        "RS256": shared,
        "PS384": shared,
        "ES256": ec.generate_private_key(ec.SECP256R1()),
        "ES512": ec.generate_private_key(ec.SECP521R1()),
        "EdDSA": ed25519.Ed25519PrivateKey.generate(),
    }
    claims = {"sub": "ann", "exp": time.time() + 3600}
    tokens = {"HS512": jwt.encode(claims, "s" * 64, "HS512")}
    (folder / "HS512").write_text(jwt.algorithms.HMACAlgorithm.to_jwk("s" * 64))
    for algorithm, key in keys.items():
        public = key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        (folder / algorithm).write_bytes(public)
        tokens[algorithm] = jwt.encode(claims, key, algorithm)
    print(json.dumps(tokens))


def verify(jwks: str, token: str) -> None:
    """Check a token as a service behind the gateway would."""
    key = jwt.PyJWKSet.from_json(jwks)[jwt.get_unverified_header(token)["kid"]]
    print(
        json.dumps(
            jwt.decode(
                token,
                key,
                [key.algorithm_name],
                audience="shop",
                issuer="https://shop.test",
            )
        )
    )


if sys.argv[1] == "sign":
    sign(pathlib.Path(sys.argv[2]))
else:
    verify(sys.argv[2], sys.argv[3])
