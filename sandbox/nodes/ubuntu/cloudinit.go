package ubuntu

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"go.yaml.in/yaml/v3"

	"github.com/hk8s/hk8s/sandbox/nodes/jail"
)

// cloudConfig is the part of cloud-init that is simulated. Any other key is an error.
type cloudConfig struct {
	HostKeys       map[string]string `yaml:"ssh_keys"`
	AuthorizedKeys []string          `yaml:"ssh_authorized_keys"`
	Passwords      bool              `yaml:"ssh_pwauth"`
	DisableRoot    bool              `yaml:"disable_root"`
	ManageHosts    string            `yaml:"manage_etc_hosts"`
	Timezone       string
	Locale         string
	Users          []struct {
		Name, Shell, Sudo string
		Keys              []string `yaml:"ssh_authorized_keys"`
	}
	Files    []cloudFile    `yaml:"write_files"`
	Commands []cloudCommand `yaml:"runcmd"`
}

type cloudFile struct{ Path, Permissions, Content, Encoding, Owner string }

// cloudCommand is a line of shell, or a list of arguments.
type cloudCommand string

func (c *cloudCommand) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode {
		return node.Decode((*string)(c))
	}
	var args []string
	err := node.Decode(&args)
	*c = cloudCommand(shellescape.QuoteCommand(args))
	return err
}

// runCloudInit applies the user data. SSH is up while its commands run.
func (n *Node) runCloudInit() {
	const scriptFile = "/var/lib/cloud/instance/scripts/runcmd"
	finish := func(err error) {
		if n.cloudInit = "done"; err != nil {
			n.cloudInit = "error"
			n.server.Waiting("cloud-init: " + err.Error())
		}
		n.world.Changed.Notify()
	}
	script, err := n.applyUserData(n.server.Machine().UserData)
	if err == nil && script != "" {
		err = n.files.Write(scriptFile, script, 0o700)
	}
	if err != nil || script == "" {
		finish(err)
		return
	}
	n.cloudInit = "running"
	ctx := n.server.Context()
	n.server.After(0, func() {
		if err := n.runLogged(ctx, scriptFile, ""); ctx.Err() == nil {
			finish(err)
		}
	})
}

func (n *Node) applyUserData(userData string) (script string, err error) {
	// Hetzner's own settings have cloud-init rewrite /etc/hosts at every boot.
	n.rewritesHosts = true
	if userData == "" || strings.HasPrefix(userData, "#!") {
		return userData, nil
	}
	if !strings.HasPrefix(userData, "#cloud-config") {
		return "", errors.New("the user data is neither a cloud-config nor a script")
	}
	var config cloudConfig
	decoder := yaml.NewDecoder(strings.NewReader(userData))
	decoder.KnownFields(true)
	if err := decoder.Decode(&config); err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	n.rewritesHosts = config.ManageHosts != "localhost" && config.ManageHosts != "false"
	for _, file := range config.Files {
		err = errors.Join(err, n.writeCloudFile(file))
	}
	for _, user := range config.Users {
		err = errors.Join(err, n.addUser(user.Name), n.authorize("/home/"+user.Name, user.Keys))
	}
	if key := config.HostKeys["ed25519_private"]; key != "" {
		err = errors.Join(err, n.files.Write(hostKeyFile, key, 0o600), n.files.Write(hostKeyFile+".pub", config.HostKeys["ed25519_public"], 0o644))
	}
	if config.Timezone != "" {
		err = errors.Join(err, n.setTimezone(config.Timezone))
	}
	if config.Locale != "" {
		err = errors.Join(err, n.files.Write(localeFile, "LANG="+config.Locale+"\n", 0o644))
	}
	for _, command := range config.Commands {
		script = cmp.Or(script, "#!/bin/sh\n") + string(command) + "\n"
	}
	return script, errors.Join(err, n.authorize("/root", config.AuthorizedKeys))
}

func (n *Node) authorize(home string, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	file := home + "/.ssh/authorized_keys"
	return n.files.Write(file, n.files.Read(file)+strings.Join(keys, "\n")+"\n", 0o600)
}

func (n *Node) writeCloudFile(file cloudFile) error {
	mode, err := strconv.ParseUint(cmp.Or(file.Permissions, "644"), 8, 9)
	content := []byte(file.Content)
	if err == nil && strings.HasSuffix(file.Encoding, "64") {
		content, err = base64.StdEncoding.DecodeString(file.Content)
	}
	if err == nil && strings.HasPrefix(file.Encoding, "gz") {
		var reader *gzip.Reader
		if reader, err = gzip.NewReader(bytes.NewReader(content)); err == nil {
			content, err = io.ReadAll(reader)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Path, err)
	}
	return n.files.Write(file.Path, string(content), fs.FileMode(mode))
}

func (n *Node) cloudInitCommand(ctx context.Context, call *jail.Call) error {
	options, operands, err := call.Options("--wait -w --long")
	if err != nil || strings.Join(operands, " ") != "status" {
		return cmp.Or(err, errUnsupported)
	}
	if options["--wait"]+options["-w"] != "" {
		err = n.world.Await(ctx, func() bool { return n.cloudInit != "running" })
	}
	fmt.Fprintln(&call.Output, "status:", n.cloudInit)
	if n.cloudInit == "error" {
		return jail.Exit{Status: 1}
	}
	return err
}
