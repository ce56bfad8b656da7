package k3s

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEditedFiles(t *testing.T) {
	for output, want := range map[string][]string{
		"":                 nil,
		"/etc/a: OK\n":     nil,
		"/etc/a b: FAILED": {"/etc/a b"},
		"/etc/a: FAILED\nsha256sum: /etc/b: No such file or directory\n/etc/b: FAILED open or read\nsha256sum: WARNING: 1 computed checksum did NOT match\n": {"/etc/a", "/etc/b"},
	} {
		assert.Equal(t, want, editedFiles(output), output)
	}
}
