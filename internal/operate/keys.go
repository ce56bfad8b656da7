package operate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hk8s/hk8s/internal/operate/health"
	"github.com/hk8s/hk8s/internal/pki"
	"github.com/hk8s/hk8s/internal/plan"
	"github.com/hk8s/hk8s/internal/remote"
	"github.com/hk8s/hk8s/internal/state"
)

// generation is one set of a cluster's credentials.
type generation struct {
	secrets state.Secrets
	seed    remote.Seed
}

// keys are the credentials with which the cluster is reached, and its nodes are configured, right now.
type keys struct {
	// generation is the last that the cluster has reached. rotation is nil unless the way to the next has begun.
	generation
	rotation *plan.Rotation
	// seeds are those whose SSH keys a machine may have, with that whose keys it should have first.
	seeds []remote.Seed
	// admin is a Kubernetes administrator.
	admin pki.Credentials
}

// progressMark is the ledger's record of the last rotation that has begun. The state cannot hold that, as it
// keeps nothing of a step that did not finish.
const progressMark = "hk8s/rotation"

// progress is how far the rotation to a generation has got.
type progress struct {
	generation int
	// pass is empty once all are done. prepared is set once the nodes may be given the pass's configuration.
	pass     plan.PassName
	prepared bool
}

func (p progress) String() string {
	switch {
	case p.prepared:
		return fmt.Sprintf("%d.%s.prepared", p.generation, p.pass)
	case p.pass != "":
		return fmt.Sprintf("%d.%s", p.generation, p.pass)
	}
	return strconv.Itoa(p.generation)
}

// progress gives the last generation that a rotation has reached, or zero, and the rotation that is under way, or nil.
func (c *Cluster) progress(ctx context.Context) (reached int, begun *progress, _ error) {
	text, err := c.Ledger.get(ctx, progressMark)
	number, rest, _ := strings.Cut(text, ".")
	pass, prepared := strings.CutSuffix(rest, ".prepared")
	p := progress{pass: plan.PassName(pass), prepared: prepared}
	p.generation, _ = strconv.Atoi(number) // A missing mark is zero.
	reached = state.OrZero(state.Stored[state.Rotation](c.Stack, c.Names.Rotation())).Generation
	if p.pass == "" || p.generation <= reached {
		return max(reached, p.generation), nil, err
	}
	return reached, &p, err
}

// kept prefers the stack's copy of a kept value, which is there before any resource is declared.
func (c *Cluster) kept(ctx context.Context, name string, declared Input[string]) (string, error) {
	if value := c.Stack.Kept(name); value != "" {
		return value, nil
	}
	return declared(ctx)
}

// generation gives the first for any number up to that one's.
func (c *Cluster) generation(ctx context.Context, number int) (g generation, err error) {
	var kept state.Generation
	if kept.Secrets, err = c.kept(ctx, c.Names.Secrets(), c.Inputs.Secrets); err != nil {
		return g, err
	}
	if kept.Seed, err = c.kept(ctx, c.Names.Seed(), c.Inputs.Seed); err != nil {
		return g, err
	}
	if g.secrets, err = c.Plan.KeptSecrets(kept.Secrets); err != nil || number <= g.secrets.Number() {
		return generation{g.secrets, remote.Seed(kept.Seed)}, err
	}
	text := c.Stack.Kept(c.Names.Generation(number))
	if text == "" && number == c.Plan.Generation {
		if text, err = c.Inputs.NextGeneration(ctx); err != nil {
			return g, err
		}
	}
	if json.Unmarshal([]byte(text), &kept) != nil {
		return g, fmt.Errorf("the stack's state lacks the credentials of generation %d, which the cluster has; put back a state that has them, with `pulumi stack import`", number)
	}
	g.secrets, err = c.Plan.KeptSecrets(kept.Secrets)
	return generation{g.secrets, remote.Seed(kept.Seed)}, err
}

func (c *Cluster) keys(ctx context.Context) (k keys, _ error) {
	reached, begun, err := c.progress(ctx)
	if err != nil {
		return k, err
	}
	if k.generation, err = c.generation(ctx, reached); err != nil {
		return k, err
	}
	k.seeds = []remote.Seed{k.seed}
	if begun != nil {
		next, err := c.generation(ctx, begun.generation)
		if err != nil {
			return k, err
		}
		pass, err := c.Plan.Pass(begun.pass)
		if err != nil {
			return k, err
		}
		k.rotation, k.seeds = &plan.Rotation{Pass: pass, Secrets: next.secrets, Seed: next.seed}, []remote.Seed{next.seed, k.seed}
	} else if c.Plan.Generation > k.secrets.Number() { // New servers have the next keys from their first boot.
		if next, err := c.generation(ctx, c.Plan.Generation); err == nil {
			k.seeds = append(k.seeds, next.seed)
		}
	}
	admin, err := plan.Administrator(c.Distribution, k.secrets, k.rotation, time.Now())
	k.admin = admin.Kubernetes
	return k, err
}

// Administrator mints credentials that the cluster accepts right now, wherever a rotation stands.
func (c *Cluster) Administrator(ctx context.Context) (pki.Credentials, error) {
	k, err := c.keys(ctx)
	return k.admin, err
}

// certificates are the CAs in use, and the administrator's as the stack's outputs have it.
func (c *Cluster) certificates(k keys) (all []health.Certificate) {
	authorities := c.Distribution.Authorities(k.secrets)
	for _, name := range slices.Sorted(maps.Keys(authorities)) {
		renewal := "raise cluster.credentials.generation"
		if authorities[name].Lifelong {
			renewal = "it cannot be replaced, so move to a new cluster"
		}
		all = append(all, health.Certificate{Name: "the " + name, End: pki.FirstEnd(authorities[name].Certificate), Renewal: renewal})
	}
	for stored := range c.Stack.All() {
		var admin state.Credentials
		if strings.HasPrefix(stored.Name, c.Names.Credentials("")) && json.Unmarshal([]byte(stored.Outputs.Kept), &admin) == nil && !c.worked.Load() {
			all = append(all, health.Certificate{Name: "the kubeconfig", End: pki.FirstEnd(admin.Kubernetes.Cert), Renewal: "`pulumi up` renews it"})
		}
	}
	return slices.DeleteFunc(all, func(c health.Certificate) bool { return c.End.IsZero() })
}
