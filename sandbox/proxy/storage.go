package proxy

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"
)

// The credentials of the simulated object storage. It checks which key a request names, and not the signature.
const (
	S3AccessKey = "SANDBOXACCESSKEY0001"
	S3SecretKey = "SandboxObjectStorageSecretKey00000000001"
)

// Objects returns what the object storage holds, by "bucket/key". Every bucket exists, in all locations.
func (p *Proxy) Objects() map[string][]byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.objects)
}

// PutObject stores an object at "bucket/key".
func (p *Proxy) PutObject(path string, content []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.objects[path] = content
}

func (p *Proxy) routeStorage() {
	for _, location := range []string{"fsn1", "nbg1", "hel1"} {
		for _, method := range []string{http.MethodGet, http.MethodPut} {
			p.handle(method+" "+location+".your-objectstorage.com/{bucket}/{key...}", p.serveObject)
		}
	}
}

func (p *Proxy) serveObject(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code string) {
		w.Header().Set("Content-Type", "application/xml")
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	path := r.PathValue("bucket") + "/" + r.PathValue("key")
	content, found := p.Objects()[path]
	switch {
	case !strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential="+S3AccessKey+"/"):
		refuse(http.StatusForbidden, "InvalidAccessKeyId")
	case r.PathValue("key") == "":
		refuse(http.StatusNotImplemented, "NotImplemented")
	case r.Method == http.MethodPut:
		content, err := io.ReadAll(r.Body)
		if err != nil {
			refuse(http.StatusBadRequest, "IncompleteBody")
			return
		}
		p.PutObject(path, content)
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum(content)))
	case !found:
		refuse(http.StatusNotFound, "NoSuchKey")
	default:
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum(content)))
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(content))
	}
}
