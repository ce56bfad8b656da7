package config

import (
	"net/netip"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Prefix parses a range, or a bare address as the range of itself. It records a fault for anything else.
func (f *Faults) Prefix(path, text string) (netip.Prefix, bool) {
	text = strings.TrimSpace(text)
	if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" {
		return netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil:
		f.Add(path, "%q is not an address or a range such as 203.0.113.0/24", text)
	case prefix != prefix.Masked():
		f.Add(path, "%s has host bits set; write %s for the range, or %s for the one address", prefix, prefix.Masked(), prefix.Addr())
	default:
		return prefix, true
	}
	return netip.Prefix{}, false
}

// Limit records a fault when a list or map has too many entries.
func (f *Faults) Limit(path string, entries, limit int) bool {
	if entries > limit {
		f.Add(path, "has %d entries; the limit is %d", entries, limit)
	}
	return entries <= limit
}

// SSHKeys records a fault for each entry that is not one public key. It never quotes an entry, which
// could be a private key.
func (f *Faults) SSHKeys(path string, keys []string) {
	if !f.Limit(path, len(keys), 50) {
		return
	}
	for i, key := range keys {
		_, _, options, _, err := ssh.ParseAuthorizedKey([]byte(key))
		if err != nil || len(options) > 0 || strings.ContainsAny(key, "\r\n") {
			f.Add(Index(path, i), "is not one SSH public key; paste the line from a .pub file, such as ssh-ed25519 AAAA... name")
		}
	}
}
