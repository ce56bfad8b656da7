package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
)

// clear removes a leftover that is sure to hold nothing, and otherwise says why not. A preview
// contacts no server, and so takes one for blank.
func (s *Survey) clear(ctx context.Context, r hetzner.Resource) error {
	verdict, _ := s.verdicts.LoadOrStore(fmt.Sprint(r.Kind, r.ID), sync.OnceValue(func() error {
		if doubt := s.doubt(ctx, r); doubt != nil {
			return doubt
		}
		return s.remove(ctx, r)
	}))
	return verdict.(func() error)()
}

func (s *Survey) doubt(ctx context.Context, r hetzner.Resource) error {
	all, err := s.All(ctx)
	switch {
	case err != nil:
		return err
	case r.Locked:
		return errors.New("it has delete protection")
	case r.Delete == nil:
		return errors.New("it may hold data")
	case r.Kind == hetzner.SSHKey && slices.ContainsFunc(all, func(other hetzner.Resource) bool { return other.Kind == hetzner.Server }):
		return errors.New("it is in use")
	case r.Kind == hetzner.Server && s.Blank != nil: // Being on no network does not show that it never was.
	case r.Used:
		return errors.New("it is in use")
	default:
		return nil
	}
	blank, err := s.Blank(ctx, r)
	if err != nil {
		return fmt.Errorf("it does not say whether it is a node (%w)", err)
	} else if !blank {
		return errors.New("it is or was a node")
	}
	return nil
}

func (s *Survey) remove(ctx context.Context, r hetzner.Resource) error {
	if s.Preview {
		s.Log.Plan(machine.Clearing, "Clear: %s, which a killed run left, is deleted.", r)
		return nil
	}
	s.Log.Info("Deleting %s, which a killed run left.", r)
	if err := r.Delete(ctx); err != nil {
		return deleteError{fmt.Errorf("it could not be deleted (%w)", err)}
	}
	return nil
}

// deleteError fails the run, where a doubt about a leftover only keeps that.
type deleteError struct{ error }

// Tidy removes the leftovers that are sure to hold nothing, and lists the others. Volumes for which
// declared is true are adopted.
func (s *Survey) Tidy(ctx context.Context, declared func(volume string) bool) error {
	leftovers, err := s.Leftovers(ctx)
	errs := []error{err}
	for _, r := range leftovers {
		if r.Kind == hetzner.Volume && declared(r.Name) {
			continue
		}
		if doubt := s.clear(ctx, r); errors.As(doubt, new(deleteError)) || ctx.Err() != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r, doubt))
		} else if doubt != nil {
			s.Keep(r, doubt.Error())
		}
	}
	return errors.Join(errs...)
}

// Keep warns, once in a run, of a leftover that stays.
func (s *Survey) Keep(r hetzner.Resource, reason string) {
	if _, again := s.listed.LoadOrStore(fmt.Sprint(r.Kind, r.ID), true); again {
		return
	}
	s.Log.Warn("Kept: %s has this cluster's label and is not in the stack's state, and %s. Delete it at Hetzner if it holds nothing that you need.", r, reason)
}

// ClearForDestroy lifts the locks that hk8s set, and removes the leftovers, which could block the
// deletion of the subnets. networkID is the cluster's, or zero.
func (s *Survey) ClearForDestroy(ctx context.Context, networkID int64, unlockNetwork bool) error {
	all, err := s.All(ctx)
	errs := []error{err}
	for _, r := range all {
		stored, _ := s.stored(r)
		switch {
		case r.Shared:
			errs = append(errs, s.clearParts(ctx, r))
		case !s.IsLeftover(r):
			if r.Locked && r.Unlock != nil && stored.DeleteProtection && (r.Kind != hetzner.Network || unlockNetwork) && !s.Preview {
				errs = append(errs, r.Unlock(ctx))
			}
		case r.Kind == hetzner.Volume: // The sweep lists it.
		case !r.Locked && slices.Contains(r.Networks, networkID):
			errs = append(errs, s.remove(ctx, r))
		case r.Kind == hetzner.Server && r.Used && !r.Locked:
			s.Keep(r, "it is on another network")
		default:
			if doubt := s.clear(ctx, r); doubt != nil {
				s.Keep(r, doubt.Error())
			}
		}
	}
	return errors.Join(errs...)
}

// clearParts removes the leftovers from a network that outlives the cluster.
func (s *Survey) clearParts(ctx context.Context, network hetzner.Resource) error {
	held := map[string]bool{}
	for stored := range s.Stack.All() {
		held[stored.Outputs.IPRange], held[stored.Outputs.Destination] = true, true
	}
	var errs []error
	for part, remove := range network.Parts {
		if !held[part.Key] && !s.Preview {
			s.Log.Info("Deleting %s of %s, which a killed run left.", part, network)
			errs = append(errs, remove(ctx))
		}
	}
	return errors.Join(errs...)
}
