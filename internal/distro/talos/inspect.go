package talos

import (
	"context"

	"github.com/hk8s/hk8s/internal/machine"
)

// Inspect implements machine.Driver.
func (d *Driver) Inspect(ctx context.Context, m machine.Machine, revision int) (report machine.Report, err error) {
	err = d.withSession(ctx, m, readTimeout, func(ctx context.Context, s *session) (err error) {
		if report.Status, err = s.status(ctx, m.ControlPlane); err != nil || s.config == nil {
			return err
		}
		report.OS = s.version
		if edited, err := s.edited(revision >= sealedRevision && !m.Autoscaled); err != nil {
			return err
		} else if edited {
			report.Edited = []string{"its machine config"}
		}
		if !report.EtcdServing {
			return nil
		}
		if report.Members, err = s.members(ctx); err != nil || !report.EtcdAlarm {
			return err
		}
		report.Alarms, err = s.alarms(ctx)
		return err
	})
	return report, err
}

// edited reads the config as the node has it, since another machinery may encode it otherwise.
func (s *session) edited(wasSealed bool) (bool, error) {
	text, err := s.config.Bytes()
	if err != nil {
		return false, err
	}
	all, err := parseValues(text)
	has, should := all.seals()
	return has != should && (has != "" || wasSealed), err
}
