package kube

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// ForgetReleases deletes Helm's records of the releases that have a revision with the description,
// and leaves their objects. Helm then installs each again over what is there.
func (c *Client) ForgetReleases(ctx context.Context, description string) error {
	return c.do(ctx, func(client *typedcorev1.CoreV1Client) error {
		records, err := client.Secrets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm"})
		if err != nil {
			return err
		}
		for _, record := range records.Items {
			if describe(record.Data["release"]) != description {
				continue
			}
			revisions := metav1.ListOptions{LabelSelector: "owner=helm,name=" + record.Labels["name"]}
			if err := client.Secrets(record.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, revisions); err != nil {
				return fmt.Errorf("forgetting Helm release %s: %w", record.Labels["name"], err)
			}
		}
		return nil
	})
}

// describe reads a Helm record's description. A record that cannot be read is not one of ours.
func describe(record []byte) string {
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record)))
	if err != nil {
		return ""
	}
	var release struct{ Info struct{ Description string } }
	_ = json.NewDecoder(unpacked).Decode(&release)
	return release.Info.Description
}
