package k3s

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/blang/semver/v4"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// rotateCA saves the staged files to the datastore, and with them the rest of this server's disk.
func (p *Process) rotateCA(staged secrets, force bool) error {
	current := p.secretsOnDisk()
	next := maps.Clone(current)
	maps.Copy(next, staged)
	if err := checkRotation(current, staged, next); err != nil && !force {
		return fmt.Errorf("failed to validate new CA certificates and keys: %w", err)
	}
	if err := p.save(next, p.password, p.password); err != nil {
		return err
	}
	// Releases from before October 2025 leave the certificate of port 6443 alone.
	if version, _ := semver.ParseTolerant(p.version); version.LT(semver.Version{Major: 1, Minor: 34, Patch: 2}) {
		return nil
	}
	return p.write(regenerateFile, "")
}

func checkRotation(current, staged, next secrets) (errs error) {
	for _, ca := range authorities() {
		var err error
		if _, replaced := staged[ca.certFile()]; replaced {
			err = checkChain(current.authority(ca).Cert, next.authority(ca).Cert)
		}
		if _, mismatch := next.authority(ca).TLS(); err != nil || mismatch != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", ca, errors.Join(err, mismatch)))
		}
	}
	return errors.Join(errs, checkServiceKey(current[serviceKeyFile].Content, next[serviceKeyFile].Content))
}

func checkChain(current, next []byte) error {
	old, oldErr := cert.ParseCertsPEM(current)
	certificates, err := cert.ParseCertsPEM(next)
	if err := errors.Join(oldErr, err); err != nil {
		return err
	}
	if len(certificates) == 1 {
		return errors.New("the new bundle has only a single certificate")
	}
	options := chainOptions(old)
	for _, certificate := range certificates[1:] {
		if len(certificate.AuthorityKeyId) > 0 {
			options.Intermediates.AddCert(certificate)
		}
	}
	if _, err := certificates[0].Verify(options); err != nil {
		return fmt.Errorf("the new CA cannot be verified using the old chain: %w", err)
	}
	return nil
}

func checkServiceKey(current, next string) error {
	old, oldErr := keyutil.ParsePublicKeysPEM([]byte(current))
	keys, err := keyutil.ParsePublicKeysPEM([]byte(next))
	if err := errors.Join(oldErr, err); err != nil {
		return err
	}
	if !slices.ContainsFunc(keys, func(key any) bool { return reflect.DeepEqual(key, old[0]) }) {
		return errors.New("the old signing key is not in the new service.key")
	}
	return nil
}
