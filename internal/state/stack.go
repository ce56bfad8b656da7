package state

import (
	"iter"
	"slices"
)

// The type tokens of the resources that hk8s looks for in a stack.
const (
	StashType            = "pulumi:index:Stash"
	ServerType           = "hcloud:index/server:Server"
	VolumeType           = "hcloud:index/volume:Volume"
	VolumeAttachmentType = "hcloud:index/volumeAttachment:VolumeAttachment"
	LoadBalancerType     = "hcloud:index/loadBalancer:LoadBalancer"
	ReleaseType          = "kubernetes:helm.sh/v3:Release"

	ClusterType      = "hk8s:cluster:Cluster"
	ControlPlaneType = "hk8s:cluster:ControlPlane"
	WorkerPoolType   = "hk8s:cluster:WorkerPool"
)

// Resource is one resource of a stack. Type, ParentType and Name are parts of its URN.
type Resource struct {
	URN, Type, ParentType, Name string
	Outputs                     Outputs
}

// Outputs are those that hk8s reads. Each is zero in a resource that lacks it.
type Outputs struct {
	ID, Name, Location, LoadBalancerID, IPRange, Destination string
	DeleteProtection                                         bool
	// Labels are Hetzner's, and Annotations a Kubernetes object's.
	Labels, Annotations map[string]string
	// Input is a step's, for Decode.
	Input any
	// Kept is a kept value, which may be secret.
	Kept string
}

// Stack is what the stack held when the run began. It is empty when the backend would not tell.
type Stack struct {
	resources []Resource
	byURN     map[string]Resource
	byName    map[[2]string]Resource
	servers   map[string]Resource
}

// NewStack indexes a stack's resources.
func NewStack(resources ...Resource) Stack {
	s := Stack{resources, map[string]Resource{}, map[[2]string]Resource{}, map[string]Resource{}}
	for _, r := range resources {
		s.byURN[r.URN], s.byName[[2]string{r.Type, r.Name}] = r, r
		if r.Type == ServerType && slices.Contains([]string{ControlPlaneType, WorkerPoolType, ClusterType}, r.ParentType) {
			s.servers[r.Outputs.ID] = r
		}
	}
	return s
}

// All gives every resource.
func (s Stack) All() iter.Seq[Resource] { return slices.Values(s.resources) }

// ByURN finds a resource.
func (s Stack) ByURN(urn string) (Resource, bool) {
	r, found := s.byURN[urn]
	return r, found
}

// ByName finds a resource that is not declared yet, and so has no URN.
func (s Stack) ByName(token, name string) (Resource, bool) {
	r, found := s.byName[[2]string{token, name}]
	return r, found
}

// Server finds a node's or a gateway's server by its id. Its name and labels can be changed at Hetzner, and this cannot.
func (s Stack) Server(id string) (Resource, bool) {
	r, found := s.servers[id]
	return r, found
}

// HasStep reports whether a step or a kept value of that name had finished.
func (s Stack) HasStep(name string) bool {
	_, found := s.ByName(StashType, name)
	return found
}

// Kept is the kept value of that name, or nothing.
func (s Stack) Kept(name string) string { return s.byName[[2]string{StashType, name}].Outputs.Kept }

// Stored is the input with which a step last finished, or nil.
func Stored[T any](s Stack, name string) *T {
	step, found := s.ByName(StashType, name)
	if !found {
		return nil
	}
	input, err := Decode[T](step.Outputs.Input)
	if err != nil { // The step's own hooks report it.
		return nil
	}
	return input
}
