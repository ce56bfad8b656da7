package cloud

import (
	"maps"
	"slices"
)

// Routes lists every route of the API.
func Routes() []string { return slices.Sorted(maps.Keys(new(Cloud).routes())) }
