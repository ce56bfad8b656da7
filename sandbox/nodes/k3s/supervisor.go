package k3s

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

const maxRequestSize = 1 << 16

var secretsPath = regexp.MustCompile(`^/api/v1/(namespaces/[^/]+/)?secrets(/|$)`)

// supervisor is k3s's own API on port 6443.
type supervisor struct{ *Process }

// route is what only one user may ask for. It runs with the lock held.
type route struct {
	user   user
	answer func(body []byte) (any, error)
}

func (s supervisor) route(request *http.Request) (route, bool) {
	found, known := map[string]route{
		"GET /v1-k3s/config":         {nodeUser, func([]byte) (any, error) { return map[string]string{"ClusterDomain": s.domain()}, nil }},
		"GET /v1-k3s/encrypt/status": {serverUser, func([]byte) (any, error) { return s.encryptionStatus(), nil }},
		"PUT /v1-k3s/token":          {serverUser, s.putToken},
	}[request.Method+" "+request.URL.Path]
	return found, known
}

func (s supervisor) putToken(body []byte) (any, error) {
	var request struct {
		NewToken *string `json:"newToken"`
	}
	if err := json.Unmarshal(body, &request); err != nil || request.NewToken == nil {
		return nil, errors.Join(errors.New("the request has no newToken"), err)
	}
	return nil, s.rotateToken(*request.NewToken)
}

// Answer implements cluster.Supervisor.
func (s supervisor) Answer(w http.ResponseWriter, request *http.Request) bool {
	switch at := request.URL.Path; {
	case at == "/ping":
		_, _ = io.WriteString(w, "pong")
	case at == "/cacerts":
		_, _ = w.Write(s.secrets.authority(serverCA).Cert)
	case strings.HasPrefix(at, "/v1-k3s/"):
		body, _ := io.ReadAll(io.LimitReader(request.Body, maxRequestSize))
		status, reply := s.call(request, body)
		if w.WriteHeader(status); reply != nil {
			_ = json.NewEncoder(w).Encode(reply)
		}
	case secretsPath.MatchString(at) && !s.readsSecrets():
		http.Error(w, "Internal error occurred: no matching prefix found: this server lacks the key of Secrets", http.StatusInternalServerError)
	default:
		return false
	}
	return true
}

func (s supervisor) readsSecrets() bool {
	s.world.Lock()
	defer s.world.Unlock()
	return !slices.ContainsFunc(s.store.secretsKeys, func(key encryptionKey) bool { return !slices.Contains(s.secretsKeys, key) })
}

func (s supervisor) call(request *http.Request, body []byte) (status int, reply any) {
	s.world.Lock()
	defer s.world.Unlock()
	name, password, _ := request.BasicAuth()
	found, known := s.route(request)
	switch {
	case s.running != s.Process || !s.member.Serving():
		return http.StatusServiceUnavailable, nil
	case !known:
		return http.StatusNotImplemented, nil
	case password == "" || s.passwords[user(name)] != password:
		return http.StatusUnauthorized, nil
	case user(name) != found.user:
		return http.StatusForbidden, nil
	}
	reply, err := found.answer(body)
	if err != nil {
		s.server.Logf("%s: %v", request.URL.Path, err)
		return http.StatusInternalServerError, nil
	}
	return http.StatusOK, reply
}
