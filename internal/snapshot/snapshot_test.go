package snapshot

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hk8s/hk8s/spec"
)

func TestOpen(t *testing.T) {
	database := append(make([]byte, 16), 0xed, 0xda, 0x0c, 0xed, 2, 0, 0, 0)
	right, _ := age.GenerateX25519Identity()
	wrong, _ := age.GenerateX25519Identity()
	var sealed bytes.Buffer
	writer, err := age.Encrypt(&sealed, right.Recipient())
	require.NoError(t, err)
	_, _ = writer.Write(database)
	require.NoError(t, writer.Close())

	for name, c := range map[string]struct {
		content      []byte
		key, message string
	}{
		"plain":      {content: database},
		"encrypted":  {content: sealed.Bytes(), key: right.String()},
		"no key":     {content: sealed.Bytes(), message: "set ageKey"},
		"wrong key":  {content: sealed.Bytes(), key: wrong.String(), message: "cannot be decrypted"},
		"compressed": {content: []byte("PK\x03\x04 and so on, for a while"), message: "unpack it first"},
		"empty":      {message: "not an etcd database"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "snapshot")
			require.NoError(t, os.WriteFile(path, c.content, 0o600))
			file, err := Source{File: path, AgeKey: spec.Secret(c.key)}.Open(t.Context())
			if c.message != "" {
				assert.ErrorContains(t, err, c.message)
				return
			}
			require.NoError(t, err)
			read, err := io.ReadAll(file)
			require.NoError(t, err)
			assert.Equal(t, database, read)
			assert.NoError(t, file.Close())
		})
	}
}
