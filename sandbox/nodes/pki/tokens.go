package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"
)

// coordinateSize is that of each half of an ES256 signature.
const coordinateSize = 32

// TokenKeys are the keys of service account tokens. The first signs, and all are accepted.
type TokenKeys []crypto.Signer

// ParseTokenKeys reads RSA and P-256 private keys from PEM.
func ParseTokenKeys(text []byte) (keys TokenKeys, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		key, _ := keyutil.ParsePrivateKeyPEM(pem.EncodeToMemory(block))
		switch key := key.(type) {
		case *rsa.PrivateKey:
			keys = append(keys, key)
		case *ecdsa.PrivateKey:
			if key.Curve != elliptic.P256() {
				return nil, errors.New("the sandbox signs tokens with no curve but P-256")
			}
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("the service account key is not a valid RSA or ECDSA private key")
	}
	return keys, nil
}

// Sign returns a JWT with these claims.
func (k TokenKeys) Sign(claims []byte) (string, error) {
	public, err := x509.MarshalPKIXPublicKey(k[0].Public())
	if err != nil {
		return "", err
	}
	encode, id, algorithm := base64.RawURLEncoding.EncodeToString, sha256.Sum256(public), "RS256"
	curved, isCurved := k[0].(*ecdsa.PrivateKey)
	if isCurved {
		algorithm = "ES256"
	}
	signed := encode(fmt.Appendf(nil, `{"alg":%q,"kid":%q}`, algorithm, encode(id[:]))) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	if !isCurved {
		signature, err := k[0].Sign(rand.Reader, digest[:], crypto.SHA256)
		return signed + "." + encode(signature), err
	}
	r, s, err := ecdsa.Sign(rand.Reader, curved, digest[:])
	if err != nil {
		return "", err
	}
	return signed + "." + encode(append(r.FillBytes(make([]byte, coordinateSize)), s.FillBytes(make([]byte, coordinateSize))...)), nil
}

// Verify returns the claims of a JWT, which are nil for other text, and whether one of the keys signed it.
func (k TokenKeys) Verify(token string) (claims []byte, signed bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil, false
	}
	claims, _ = base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	return claims, slices.ContainsFunc(k, func(key crypto.Signer) bool {
		switch public := key.Public().(type) {
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(public, crypto.SHA256, digest[:], signature) == nil
		case *ecdsa.PublicKey:
			return len(signature) == 2*coordinateSize &&
				ecdsa.Verify(public, digest[:], new(big.Int).SetBytes(signature[:coordinateSize]), new(big.Int).SetBytes(signature[coordinateSize:]))
		}
		return false
	})
}
