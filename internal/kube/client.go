// Package kube is the part of the Kubernetes API that rollouts use.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/pki"
)

const (
	// APIName is the name of the API inside every cluster, for life. Each node maps it to the private
	// addresses of the control planes.
	APIName = "kube-api.hk8s.internal"
	// APIPort is the port of the API, on the nodes and on whatever forwards to them.
	APIPort = 6443

	requestTimeout = machine.CallTimeout
)

// Dial connects to a port of a machine.
type Dial func(ctx context.Context, m machine.Machine, port int) (net.Conn, error)

// Client talks to whichever control plane answers.
type Client struct {
	credentials   pki.Credentials
	dial          Dial
	controlPlanes []machine.Machine
	// preferred is the index of the control plane that answered last.
	preferred atomic.Int64
	clients   sync.Map
}

// New makes a client. It connects to nothing yet.
func New(credentials pki.Credentials, dial Dial, controlPlanes []machine.Machine) *Client {
	return &Client{credentials: credentials, dial: dial, controlPlanes: controlPlanes}
}

func restConfig(credentials pki.Credentials, host string) *rest.Config {
	return &rest.Config{
		Host:            URL(host),
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(credentials.CA), CertData: []byte(credentials.Cert), KeyData: []byte(credentials.Key)},
		Timeout:         requestTimeout,
		QPS:             -1,
		UserAgent:       "hk8s",
		WarningHandler:  rest.NoWarnings{},
	}
}

func (c *Client) on(m machine.Machine) (*typedcorev1.CoreV1Client, error) {
	if client, ok := c.clients.Load(m.ID); ok {
		return client.(*typedcorev1.CoreV1Client), nil
	}
	config := restConfig(c.credentials, APIName)
	config.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx, m, APIPort) }
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // No proxy knows APIName.
	client, err := typedcorev1.NewForConfig(config)
	if err == nil {
		c.clients.Store(m.ID, client)
	}
	return client, err
}

// do makes a call on each control plane in turn, until one gives an answer that the others would too.
func (c *Client) do(ctx context.Context, call func(*typedcorev1.CoreV1Client) error) error {
	errs := []error{errors.New("no control plane's Kubernetes API answers")}
	first := int(c.preferred.Load())
	for offset := range c.controlPlanes {
		i := (first + offset) % len(c.controlPlanes)
		client, err := c.on(c.controlPlanes[i])
		if err != nil {
			return err
		}
		err = call(client)
		var status apierrors.APIStatus
		if err == nil || errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError {
			c.preferred.Store(int64(i))
			return err
		}
		// The next call starts with another, in case this one hangs and has used up the caller's time.
		c.preferred.CompareAndSwap(int64(i), int64((i+1)%len(c.controlPlanes)))
		errs = append(errs, fmt.Errorf("%s: %w", c.controlPlanes[i].Name, err))
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(errs...)
}

// Serves fails unless the machine's own API server is ready and it runs the given static pods.
func (c *Client) Serves(ctx context.Context, m machine.Machine, staticPods map[string]machine.StaticPod) error {
	client, err := c.on(m)
	if err != nil {
		return err
	}
	if err := ready(ctx, client); err != nil {
		return err
	}
	for name, want := range staticPods {
		pod, err := client.Pods(metav1.NamespaceSystem).Get(ctx, name+"-"+m.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !runs(pod, want) {
			return fmt.Errorf("pod kube-system/%s is not ready with %s and its current settings", pod.Name, want.Image)
		}
	}
	return nil
}

func runs(pod *corev1.Pod, want machine.StaticPod) bool {
	container := pod.Spec.Containers[0]
	return container.Image == want.Image &&
		(want.Digest == "" || slices.Contains(container.Env, corev1.EnvVar{Name: machine.DigestVariable, Value: want.Digest})) &&
		isReady(pod)
}

// Probe fails unless the API is ready at host, reached the way a kubeconfig would reach it.
func Probe(ctx context.Context, credentials pki.Credentials, host string) error {
	client, err := typedcorev1.NewForConfig(restConfig(credentials, host))
	if err != nil {
		return err
	}
	return ready(ctx, client)
}

func ready(ctx context.Context, client *typedcorev1.CoreV1Client) error {
	if err := client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
		return fmt.Errorf("its API server is not ready: %w", err)
	}
	return nil
}

func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// WithoutLogs is for calls that are meant to be cut short, of which client-go would write to the program's output.
func WithoutLogs(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }
