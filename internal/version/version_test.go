package version

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Version{"1.35.4": "v1.35.4", "v1.35.9+k3s1": "v1.35.9+k3s1", "v1.35": "", "latest": "", "": ""} {
		got, err := Parse(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

func TestVersionsOrderByNumber(t *testing.T) {
	for older, newer := range map[Version]Version{"v1.9.9": "v1.10.0", "v1.35.9+k3s1": "v1.35.10+k3s1", "": "v1.0.0"} {
		assert.Negative(t, older.Compare(newer), older)
	}
	assert.Equal(t, "v1.10", Version("v1.9.3").NextMinor())
}

func TestCheckStep(t *testing.T) {
	for to, want := range map[Version]string{"v1.9.0": "", "v1.10.0": "", "": "", "v1.11.0": "upgrade to v1.10 first", "v1.8.9": "cannot be lowered"} {
		if err := CheckStep("Talos", "v1.9.3", to); want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestALaterK3sReleaseOfOnePatchIsNewer(t *testing.T) {
	assert.Positive(t, Version("v1.35.9+k3s2").Compare("v1.35.9+k3s1"))
	assert.Positive(t, Version("v1.35.9+k3s10").Compare("v1.35.9+k3s9"))
	assert.Negative(t, Version("v1.35.9+k3s2").Compare("v1.35.10+k3s1"))
}
