package talos

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/hk8s/hk8s/internal/kube"
	"github.com/hk8s/hk8s/internal/machine"
)

// UpdateManifests implements machine.ManifestDriver. Talos creates the objects that are missing by itself.
func (d *Driver) UpdateManifests(ctx context.Context, via machine.Machine) (warnings []string, err error) {
	admin, err := d.Secrets.KubernetesAdmin(time.Now()) // In a rotation too, every control plane has these by now.
	if err != nil {
		return nil, err
	}
	objects, err := d.manifests(ctx, via)
	if err != nil {
		return nil, err
	}
	api := kube.New(admin, d.Dial, []machine.Machine{via})
	for _, fields := range objects {
		object := unstructured.Unstructured{Object: fields}
		name := object.GetKind() + " " + path.Join(object.GetNamespace(), object.GetName())
		kept, err := api.Update(ctx, constants.KubernetesFieldManagerName, fields)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if kept != "" {
			warnings = append(warnings, fmt.Sprintf("%s differs from Talos's manifest, and keeps %s; `talosctl get manifests -o yaml` shows the manifest", name, kept))
		}
	}
	// Talos renders them a moment after it takes a config.
	again, err := d.manifests(ctx, via)
	if err == nil && !reflect.DeepEqual(objects, again) {
		err = errors.New("its manifests are still changing")
	}
	return warnings, err
}

func (d *Driver) manifests(ctx context.Context, via machine.Machine) (objects []object, err error) {
	err = d.withSession(ctx, via, readTimeout, func(ctx context.Context, s *session) error {
		if s.config == nil {
			return errors.New("it is in maintenance mode")
		}
		manifests, err := safe.StateListAll[*k8s.Manifest](ctx, s.COSI)
		if err != nil {
			return err
		}
		for manifest := range manifests.All() {
			for _, item := range manifest.TypedSpec().Items {
				objects = append(objects, item.Object)
			}
		}
		if len(objects) == 0 {
			return errors.New("it has not rendered its manifests")
		}
		return nil
	})
	return objects, err
}
