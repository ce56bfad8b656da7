package machine

import (
	"time"

	"github.com/hk8s/hk8s/internal/version"
)

// Report is all that a machine says of itself when it is inspected.
type Report struct {
	Status
	// OS is empty where hk8s manages no version of it.
	OS version.Version
	// Edited names what differs from the configuration that hk8s last gave it. It is empty on a machine
	// that has no record of that.
	Edited []string
	// CertificateEnd is that of the first of its certificates to end, of those that it does not renew as it runs.
	CertificateEnd time.Time
	// Members and Alarms are those of etcd, when the machine's own is serving.
	Members []Member
	Alarms  []Alarm
}

// Replica is a copy of a Longhorn volume.
type Replica struct {
	Volume, Node string
	// Healthy is set when it has all the data, as far as Longhorn knows.
	Healthy bool
}

// Backup is how far the scheduled snapshots of etcd have got.
type Backup struct {
	// Schedule is a cron expression.
	Schedule string
	// Configured is when they were set up, and Last when one last succeeded, if any has.
	Configured, Last time.Time
}
