package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/hk8s/hk8s/sandbox/nodes/guest"
)

// mirror is a watched copy of one kind of object. Unlike an informer's cache it also takes the answers
// to the sandbox's own writes, which saves acting twice, and it logs nothing to the user's terminal.
type mirror[T metav1.Object] struct {
	mu    sync.Mutex
	items map[string]T
	// seen is the revision of the last event.
	seen uint64
}

type source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// typedSecrets is a source of the Secrets of one type.
type typedSecrets struct {
	all      source[*corev1.SecretList]
	selector string
}

func (c *Cluster) secretsOfType(kind corev1.SecretType) source[*corev1.SecretList] {
	return typedSecrets{all: c.core.Secrets(""), selector: "type=" + string(kind)}
}

func (s typedSecrets) List(ctx context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	options.FieldSelector = s.selector
	return s.all.List(ctx, options)
}

func (s typedSecrets) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = s.selector
	return s.all.Watch(ctx, options)
}

func key(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func revision(version string) uint64 {
	number, _ := strconv.ParseUint(version, 10, 64)
	return number
}

func listAndWatch[T metav1.Object, L runtime.Object](ctx context.Context, m *mirror[T], from source[L], signals ...*guest.Signal) {
	notify := func() {
		for _, signal := range signals {
			signal.Notify()
		}
	}
	for more := true; more; more = guest.Sleep(ctx, 100*time.Millisecond) {
		list, err := from.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		version := m.replace(list)
		notify()
		watcher, err := from.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
		if err != nil {
			continue
		}
		for event := range watcher.ResultChan() {
			object, ok := event.Object.(T)
			if !ok {
				break
			}
			m.observe(object, event.Type == watch.Deleted)
			notify()
		}
		watcher.Stop()
	}
}

func (m *mirror[T]) replace(list runtime.Object) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items = map[string]T{}
	// Neither call fails on a typed list.
	_ = meta.EachListItem(list, func(object runtime.Object) error {
		m.store(object.(T))
		return nil
	})
	version, _ := meta.NewAccessor().ResourceVersion(list)
	m.seen = revision(version)
	return version
}

func (m *mirror[T]) observe(object T, deleted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen = revision(object.GetResourceVersion())
	if m.store(object) && deleted {
		delete(m.items, key(object))
	}
}

// storeResult caches the object that a successful write returned, and passes the write's error on.
func (m *mirror[T]) storeResult(object T, err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil && m.items != nil && revision(object.GetResourceVersion()) > m.seen {
		m.store(object)
	}
	return err
}

func (m *mirror[T]) store(object T) bool {
	if old, ok := m.items[key(object)]; ok && revision(old.GetResourceVersion()) > revision(object.GetResourceVersion()) {
		return false
	}
	object.SetManagedFields(nil)
	m.items[key(object)] = object
	return true
}

func (m *mirror[T]) loaded() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.items != nil
}

// get returns nil for an object that is not there.
func (m *mirror[T]) get(namespace, name string) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.items[namespace+"/"+name]
}

func (m *mirror[T]) list() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.items), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}
