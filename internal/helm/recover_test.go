package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBlockingRecords(t *testing.T) {
	record := func(status, description string) corev1.Secret {
		var zipped bytes.Buffer
		writer := gzip.NewWriter(&zipped)
		require.NoError(t, json.NewEncoder(writer).Encode(Values{"info": Values{"description": description}}))
		require.NoError(t, writer.Close())
		return corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: status, Labels: map[string]string{"status": status}},
			Data:       map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, zipped.Bytes())},
		}
	}
	ours, theirs := record("deployed", Description), record("deployed", "Install complete")
	for name, test := range map[string]struct {
		records    []corev1.Secret
		installing bool
		want       []string
	}{
		"killed while installing":       {[]corev1.Secret{record("pending-install", "")}, true, []string{"pending-install"}},
		"killed before Pulumi heard":    {[]corev1.Secret{ours, record("failed", "")}, true, []string{"deployed", "failed"}},
		"killed while upgrading":        {[]corev1.Secret{ours, record("pending-upgrade", "")}, false, []string{"pending-upgrade"}},
		"an ordinary upgrade":           {[]corev1.Secret{ours}, false, nil},
		"someone else's release":        {[]corev1.Secret{theirs}, true, nil},
		"a record that cannot be read ": {[]corev1.Secret{{}}, true, nil},
	} {
		assert.Equal(t, test.want, blockingRecords(test.records, test.installing), name)
	}
}
