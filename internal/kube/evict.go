package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Evict asks a Node's pods to go, and names those that remain. force ignores disruption budgets.
func (c *Client) Evict(ctx context.Context, name string, force bool) (remaining []string, err error) {
	err = c.do(ctx, func(client *typedcorev1.CoreV1Client) error {
		remaining = nil
		pods, err := client.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.nodeName", name).String(),
		})
		if err != nil {
			return err
		}
		for i := range pods.Items {
			pod := &pods.Items[i]
			if staysWithNode(pod) || force && pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Before(new(metav1.Now())) {
				continue
			}
			state := "terminating"
			switch err := ignoreNotFound(evict(ctx, client, pod, force)); {
			case apierrors.IsTooManyRequests(err):
				state = "its disruption budget allows no eviction"
			case err != nil:
				state = err.Error()
			}
			remaining = append(remaining, fmt.Sprintf("%s/%s (%s)", pod.Namespace, pod.Name, state))
		}
		return nil
	})
	return remaining, err
}

func evict(ctx context.Context, client *typedcorev1.CoreV1Client, pod *corev1.Pod, force bool) error {
	// The precondition spares a StatefulSet's new pod of the same name on another node.
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	switch {
	case pod.DeletionTimestamp != nil:
		return nil
	case force:
		return client.Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &options}
	return client.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(ctx).Error()
}

func staysWithNode(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(pod)
	return mirror || owner != nil && owner.Kind == "DaemonSet" ||
		pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
