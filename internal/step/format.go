package step

import (
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/hk8s/hk8s/internal/state"
)

const inputKey = "input"

func decode[T any](inputs resource.PropertyMap) (*T, error) {
	return state.Decode[T](plain(inputs[inputKey]))
}

// OldOutputs reads the stored outputs of a hook's resource.
func OldOutputs[T any](args *pulumi.ResourceHookArgs) (*T, error) {
	return state.Decode[T](plain(resource.NewProperty(args.OldOutputs)))
}

// plain unwraps secrets, and turns what a preview does not know into null.
func plain(value resource.PropertyValue) any {
	return value.MapRepl(nil, func(v resource.PropertyValue) (any, bool) {
		switch {
		case v.IsSecret():
			return plain(v.SecretValue().Element), true
		case v.IsOutput() && v.OutputValue().Known:
			return plain(v.OutputValue().Element), true
		case v.IsOutput() || v.IsComputed():
			return nil, true
		}
		return nil, false
	})
}

// text is empty for a value that is neither a string nor a number.
func text(value any) string {
	if number, isNumber := value.(float64); isNumber {
		return strconv.FormatInt(int64(number), 10)
	}
	text, _ := value.(string)
	return text
}

// texts gives the entries of a map by text. It is empty for any other value.
func texts(value any) map[string]string {
	entries, _ := value.(map[string]any)
	texts := map[string]string{}
	for key, entry := range entries {
		texts[key] = text(entry)
	}
	return texts
}
