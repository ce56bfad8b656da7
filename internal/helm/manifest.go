package helm

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Limits of one manifest.
const (
	MaxManifestSize    = 16 << 20
	MaxManifestObjects = 1000
)

const (
	downloadTimeout  = time.Minute
	downloadAttempts = 3
)

// ParseManifest reads the objects of a YAML stream. Its errors quote none of the text, which may be secret.
func ParseManifest(text []byte) ([]Object, error) {
	if len(text) > MaxManifestSize {
		return nil, fmt.Errorf("is over the limit of %d bytes", MaxManifestSize)
	}
	var objects []Object
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff")))))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var object Values
		if err != nil || yaml.Unmarshal(document, &object) != nil {
			return nil, fmt.Errorf("document %d is not a YAML mapping", number)
		}
		if objects, err = appendObjects(objects, object); err != nil {
			return nil, fmt.Errorf("document %d %w", number, err)
		}
	}
	if len(objects) == 0 || len(objects) > MaxManifestObjects {
		return nil, fmt.Errorf("has %d objects; it must have from 1 to %d", len(objects), MaxManifestObjects)
	}
	return objects, nil
}

func appendObjects(objects []Object, document Object) (_ []Object, err error) {
	if document == nil {
		return objects, nil
	}
	if document.Text("kind") == "List" {
		items, _ := document["items"].([]any)
		for _, item := range items {
			object, _ := item.(Values)
			if objects, err = appendObjects(objects, Merge(object)); err != nil {
				return nil, err
			}
		}
		return objects, nil
	}
	if document.Text("apiVersion") == "" || document.Text("kind") == "" || document.Text("metadata", "name") == "" {
		return nil, errors.New("needs apiVersion, kind and metadata.name")
	}
	// Generated manifests carry an empty status, which would differ from the live one for ever.
	delete(document, "status")
	return append(objects, document), nil
}

// FetchManifest downloads a manifest and reads its objects. Its errors leave out the URL, which may hold a login.
func FetchManifest(ctx context.Context, location string) ([]Object, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	text, err := backoff.Retry(ctx, func() ([]byte, error) { return download(ctx, location) }, backoff.WithMaxTries(downloadAttempts))
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be downloaded: %w", err)
	}
	return ParseManifest(text)
}

func download(ctx context.Context, location string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		err := fmt.Errorf("the server answered %s", response.Status)
		if response.StatusCode < http.StatusInternalServerError && response.StatusCode != http.StatusTooManyRequests {
			return nil, backoff.Permanent(err)
		}
		return nil, err
	}
	return io.ReadAll(io.LimitReader(response.Body, MaxManifestSize+1))
}
