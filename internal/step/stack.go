package step

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/state"
)

// storedOutputs are the outputs that hk8s reads. Other resources may use the same names for any type.
type storedOutputs struct {
	ID               any `pulumi:"id"`
	Name             any `pulumi:"name"`
	Location         any `pulumi:"location"`
	DeleteProtection any `pulumi:"deleteProtection"`
	LoadBalancerID   any `pulumi:"loadBalancerId"`
	IPRange          any `pulumi:"ipRange"`
	Destination      any `pulumi:"destination"`
	Labels           any `pulumi:"labels"`
	Metadata         any `pulumi:"metadata"`
	Input            any `pulumi:"input"`
	Output           any `pulumi:"output"`
}

func (o storedOutputs) typed() state.Outputs {
	metadata, _ := o.Metadata.(map[string]any)
	return state.Outputs{
		ID: text(o.ID), Name: text(o.Name), Location: text(o.Location), DeleteProtection: o.DeleteProtection == true,
		LoadBalancerID: text(o.LoadBalancerID), IPRange: text(o.IPRange), Destination: text(o.Destination),
		Labels: texts(o.Labels), Annotations: texts(metadata["annotations"]), Input: o.Input, Kept: text(o.Output),
	}
}

// readStack asks the engine, as a hook is told nothing of other resources, or of the one that it replaces.
func readStack(ctx *pulumi.Context) (state.Stack, error) {
	var reply struct {
		Resources map[string]struct {
			Outputs storedOutputs `pulumi:"outputs"`
		} `pulumi:"outputs"`
	}
	var err error
	// A backend from before projects knows a stack by its name alone.
	for _, name := range []string{path.Join(ctx.Organization(), ctx.Project(), ctx.Stack()), ctx.Stack()} {
		_, err = ctx.InvokePackageRaw("pulumi:pulumi:readStackResourceOutputs", map[string]any{"stackName": name}, &reply, "")
		if err == nil || ctx.Organization() != "organization" {
			break
		}
	}
	var resources []state.Resource
	for _, key := range slices.Sorted(maps.Keys(reply.Resources)) {
		urn := resource.URN(key)
		if !urn.IsValid() {
			continue
		}
		stored := state.Resource{URN: key, Type: string(urn.Type()), Name: urn.Name(), Outputs: reply.Resources[key].Outputs.typed()}
		if types := strings.Split(string(urn.QualifiedType()), resource.URNTypeDelimiter); len(types) > 1 {
			stored.ParentType = types[len(types)-2]
		}
		resources = append(resources, stored)
	}
	return state.NewStack(resources...), err
}
