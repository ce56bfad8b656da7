package k3s

import (
	"context"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/pki"
)

// Inspect implements machine.Driver.
func (d *Driver) Inspect(ctx context.Context, m machine.Machine, _ int) (report machine.Report, err error) {
	err = d.withSession(ctx, m, readTimeout, func(ctx context.Context, s session) error {
		report = machine.Report{Status: d.status(ctx, s), Edited: s.edited, CertificateEnd: pki.FirstEnd(s.certificates)}
		if !report.EtcdServing {
			return nil
		}
		return d.withEtcd(ctx, s, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
			if report.Members, err = members(ctx, etcdserverpb.NewClusterClient(conn)); err != nil {
				return err
			}
			reply, err := etcdserverpb.NewMaintenanceClient(conn).Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_GET})
			for _, alarm := range reply.GetAlarms() {
				report.Alarms = append(report.Alarms, machine.Alarm(alarm.GetAlarm().String()))
			}
			return err
		})
	})
	return report, err
}

// editedFiles reads the lines that `sha256sum -c` prints for the files that differ.
func editedFiles(output string) (files []string) {
	for line := range strings.Lines(output) {
		if file, _, differs := strings.Cut(line, ": FAILED"); differs {
			files = append(files, file)
		}
	}
	return files
}
