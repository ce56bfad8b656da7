package kube

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// inventoryAnnotation marks an object as part of a set that its manager prunes.
const inventoryAnnotation = "config.k8s.io/owning-inventory"

// Update applies an object server-side, in the name of the field manager that created it. It creates
// nothing, and takes no field from another manager. kept says what stayed as it was, and quotes no value.
func (c *Client) Update(ctx context.Context, manager string, object map[string]any) (kept string, err error) {
	err = c.do(ctx, func(client *typedcorev1.CoreV1Client) (err error) {
		kept, err = update(ctx, client.RESTClient(), manager, (&unstructured.Unstructured{Object: object}).DeepCopy())
		// A field that the schema lacks is answered as an internal error.
		if isRefusal(err) || err != nil && strings.Contains(err.Error(), "failed to create typed patch object") {
			kept, err = "all of it, as the API refuses the change", nil
		}
		return err
	})
	return kept, ignoreNotFound(err)
}

func update(ctx context.Context, client rest.Interface, manager string, object *unstructured.Unstructured) (kept string, err error) {
	at, err := pathOf(ctx, client, object)
	if err != nil || at == "" {
		return "", err
	}
	var live metav1.PartialObjectMetadata
	if err := read(ctx, client, at, &live); err != nil {
		return "", err
	}
	if inventory, listed := live.Annotations[inventoryAnnotation]; listed {
		_ = unstructured.SetNestedField(object.Object, inventory, "metadata", "annotations", inventoryAnnotation) // The API judges bad annotations.
	}
	apply := func(force bool) error {
		body, err := object.MarshalJSON()
		if err != nil {
			return err
		}
		return client.Patch(types.ApplyPatchType).AbsPath(at).Param("fieldManager", manager).Param("force", strconv.FormatBool(force)).Body(body).Do(ctx).Error()
	}
	var conflict *apierrors.StatusError
	if err := apply(false); !errors.As(err, &conflict) || !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return "", err
	}
	var theirs []string
	for _, cause := range conflict.Status().Details.Causes {
		// A manager conflicts with itself where it created the object without server-side apply.
		if strings.HasPrefix(cause.Message, "conflict with "+strconv.Quote(manager)) || slices.Contains(theirs, cause.Field) {
			continue
		}
		if theirs = append(theirs, cause.Field); !leaveOut(object.Object, cause.Field) {
			return "all of it, as another has changed " + cause.Field, nil
		}
	}
	if len(theirs) > 0 {
		kept = strings.Join(theirs, " and ") + ", which another has changed"
	}
	object.SetResourceVersion(live.ResourceVersion) // A later version may have other conflicts.
	return kept, apply(true)
}

// leaveOut removes a field such as .data.a.conf, whose keys may hold dots. It cannot reach into a list.
func leaveOut(fields map[string]any, field string) bool {
	for key, value := range fields {
		below, within := strings.CutPrefix(field, "."+key)
		if within && below == "" {
			delete(fields, key)
			return true
		}
		if nested, _ := value.(map[string]any); within && leaveOut(nested, below) {
			return true
		}
	}
	return false
}

// pathOf is empty for an object that cannot exist. It gives the object the namespace that it has there.
func pathOf(ctx context.Context, client rest.Interface, object *unstructured.Unstructured) (string, error) {
	kind := object.GroupVersionKind()
	if kind.Version == "" || object.GetName() == "" || len(rest.IsValidPathSegmentName(object.GetName())) > 0 {
		return "", nil
	}
	root := path.Join("/apis", kind.Group, kind.Version)
	if kind.Group == "" {
		root = path.Join("/api", kind.Version)
	}
	var served metav1.APIResourceList
	if err := read(ctx, client, root, &served); err != nil {
		return "", err
	}
	for _, resource := range served.APIResources {
		if resource.Kind != kind.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		if !resource.Namespaced {
			object.SetNamespace("")
			return path.Join(root, resource.Name, object.GetName()), nil
		}
		if object.GetNamespace() == "" {
			object.SetNamespace(metav1.NamespaceDefault)
		}
		return path.Join(root, "namespaces", object.GetNamespace(), resource.Name, object.GetName()), nil
	}
	return "", nil
}

func read(ctx context.Context, client rest.Interface, at string, into any) error {
	body, err := client.Get().AbsPath(at).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
