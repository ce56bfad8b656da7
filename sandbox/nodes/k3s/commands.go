package k3s

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hk8s/hk8s/sandbox/nodes/jail"
)

// serverCommand is one that k3s passes on to the server on its own node.
type serverCommand struct {
	options string
	run     func(p *Process, call *jail.Call, options map[string]string) error
}

func serverCommands() map[string]serverCommand {
	return map[string]serverCommand{
		"certificate rotate-ca": {"--path= --force", func(p *Process, call *jail.Call, options map[string]string) error {
			fmt.Fprintln(&call.Output, "certificates saved to datastore")
			return p.rotateCA(readSecrets(p.host.Files(), call.Path(options["--path"]), rotatable()), options["--force"] == "true")
		}},
		"token rotate": {"--token= -t= --new-token=", func(p *Process, call *jail.Call, options map[string]string) error {
			fmt.Fprintln(&call.Output, "Token rotated, restart k3s nodes with new token")
			return p.rotateToken(options["--new-token"])
		}},
		"secrets-encrypt prepare": {"--token= -t=", func(p *Process, call *jail.Call, _ map[string]string) error {
			fmt.Fprintln(&call.Output, "prepare completed successfully")
			return p.prepareEncryptionKey()
		}},
		"secrets-encrypt rotate": {"--token= -t=", func(p *Process, call *jail.Call, _ map[string]string) error {
			fmt.Fprintln(&call.Output, "rotate completed successfully")
			return p.promoteEncryptionKey()
		}},
		"secrets-encrypt reencrypt": {"--token= -t=", func(p *Process, call *jail.Call, _ map[string]string) error {
			fmt.Fprintln(&call.Output, "reencryption started")
			return p.startReencryption()
		}},
		"secrets-encrypt rotate-keys": {"--token= -t=", func(p *Process, call *jail.Call, _ map[string]string) error {
			fmt.Fprintln(&call.Output, "keys rotated, reencryption finished")
			return p.rotateEncryptionKey()
		}},
		"secrets-encrypt status": {"--token= -t= --output= -o=", func(p *Process, call *jail.Call, options map[string]string) error {
			if !strings.EqualFold(cmp.Or(options["--output"], options["-o"]), "json") {
				return errors.New("the sandbox prints the status only as JSON")
			}
			encoder := json.NewEncoder(&call.Output)
			encoder.SetIndent("", "\t")
			return encoder.Encode(p.encryptionStatus())
		}},
	}
}

// manageCredentials runs a subcommand of certificate, token or secrets-encrypt.
func (i *Installation) manageCredentials(call *jail.Call, verb string, args []string) error {
	if len(args) > 0 {
		verb, call.Args = verb+" "+args[0], args[1:]
	}
	if verb == "certificate rotate" {
		return i.requestNewCertificate(call)
	}
	command, known := serverCommands()[verb]
	if !known {
		return fmt.Errorf("the sandbox does not simulate `k3s %s`", verb)
	}
	options, operands, err := call.Options(command.options)
	if err != nil || len(operands) > 0 {
		return cmp.Or(err, errors.New("the command takes no operands"))
	}
	if verb == "certificate rotate-ca" && options["--path"] == "" {
		return errors.New(`the required flag "path" is not set`)
	}
	p, err := i.localServer(cmp.Or(options["--token"], options["-t"], call.K3sToken, strings.TrimSpace(i.read(tokenFile))))
	if err != nil {
		return err
	}
	if err := command.run(p, call, options); err != nil {
		// As with k3s, the caller is not told why.
		call.Output.Reset()
		i.server.Logf("k3s %s: %v", verb, err)
		return errors.New("see server log for details")
	}
	return nil
}

func (i *Installation) localServer(text string) (*Process, error) {
	offered, err := parseToken(text)
	if err != nil {
		return nil, err
	}
	if i.running == nil || !i.member.Serving() {
		return nil, errors.New("failed to get CA certs: no server answers at https://127.0.0.1:6443")
	}
	offered.user = serverUser
	return i.running, i.running.admit(offered, serverUser)
}

// requestNewCertificate takes effect at the next start.
func (i *Installation) requestNewCertificate(call *jail.Call) error {
	options, _, err := call.Options("--service= -s=")
	if err != nil || cmp.Or(options["--service"], options["-s"]) != "k3s-server" {
		return cmp.Or(err, errors.New("the sandbox rotates only the certificate of --service k3s-server"))
	}
	return i.write(regenerateFile, "")
}
