package stack

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnErrorBeginsWithItsReason(t *testing.T) {
	const refusal = `cluster.restore.secrets: marshaling properties: is part of the reason here`
	for _, wrapping := range []string{
		"",
		"waiting for RPCs: ",
		`waiting for RPCs: marshaling properties: awaiting input property "input": `,
		`error waiting for DeletedWith URN to resolve: marshaling properties: awaiting input property "input": `,
		"1 error occurred:\n\t* waiting for RPCs: marshaling dependsOn: resolving options: ",
	} {
		assert.Equal(t, refusal, reason(errors.New(wrapping+refusal)))
	}
}
