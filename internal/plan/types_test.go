package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hk8s/hk8s/internal/infra/hetzner"
	"github.com/hk8s/hk8s/internal/machine"
	"github.com/hk8s/hk8s/internal/plan"
)

func stockWithout(soldOut string) *hetzner.Catalogue {
	stock := catalogue()
	for name := range strings.FieldsSeq(soldOut) {
		offers := stock.ServerTypes[name].Offers
		offers["fsn1"] = hetzner.Offer{Price: offers["fsn1"].Price, SoldOut: true}
	}
	return stock
}

func planOfTypes(t *testing.T, own, fallbacks string) plan.Plan {
	return planOf(t, "controlPlanes: {cp: {count: 2, serverType: "+own+", fallbackTypes: ["+fallbacks+"]}}")
}

func TestANewServerTakesTheFirstTypeInStock(t *testing.T) {
	p := planOfTypes(t, "cx23", "cpx22, cpx32")
	for _, c := range []struct{ soldOut, firstHas, want, sentence string }{
		{"", "", "cx23 cx23", ""},
		{"cpx22", "", "cx23 cx23", ""},
		{"cx23", "", "cpx22 cpx22", "Fallback: cpx22 for shop-cp-1, shop-cp-2, as fsn1 has no cx23. Each costs 20.00 EUR a month in place of 5.00, and keeps that type after a restock."},
		{"cx23", "cx23", "cx23 cpx22", "Fallback: cpx22 for shop-cp-2, as"},
		{"cx23 cpx22", "cpx22", "cpx22 cpx32", "Fallback: cpx32 for shop-cp-2, as fsn1 has no cx23 or cpx22. Each costs 35.00"},
		{"", "cpx32", "cpx32 cx23", ""},
		{"", "cx22", "cx23 cx23", ""},
		{"cx23 cpx22 cpx32", "", "cx23 cx23", ""},
	} {
		stock, has := stockWithout(c.soldOut), map[string]string{"shop-cp-1": c.firstHas}
		var staying []machine.Machine
		if c.firstHas != "" {
			staying = []machine.Machine{{Name: "shop-cp-1", ServerType: c.firstHas}}
		}
		settled := p.WithTypes(staying, stock)
		assert.Equal(t, c.want, settled.Pools[0].TypeOf("shop-cp-1")+" "+settled.Pools[0].TypeOf("shop-cp-2"), c)
		said := strings.Join(settled.DescribeFallbacks(func(node string) string { return has[node] }, stock), "\n")
		assert.Contains(t, said, c.sentence)
		assert.Equal(t, c.sentence == "", said == "", said)
		assert.Equal(t, "cx23", p.Pools[0].TypeOf("shop-cp-2"), "the plan that was given stays as it is")
	}
}

func TestTheGuardJudgesFallbackTypes(t *testing.T) {
	const pool = "cluster.controlPlanes.cp."
	for _, c := range []struct{ own, fallbacks, soldOut, message string }{
		{"cx23", "cpx22", "cx23", ""},
		{"cx22", "cpx22", "", ""},
		{"cx23", "cpx22", "cx23 cpx22", pool + "serverType: none of its fallbackTypes is in stock, and cx23 is sold out"},
		{"cx23", "cpx22, cax21", "", pool + "fallbackTypes[1]: cax21 is arm and cx23 is x86"},
		{"cx23", "cpx99", "", pool + "fallbackTypes[0]: "},
		{"cpx99", "cpx22", "", pool + "serverType: "},
	} {
		stock := stockWithout(c.soldOut)
		err := planOfTypes(t, c.own, c.fallbacks).WithTypes(nil, stock).CheckAgainstCloud(nil, nil, stock)
		if c.message == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, c.message, c)
		}
	}
}

func TestABudgetCountsTheFallbacksPrice(t *testing.T) {
	p := planOfTypes(t, "cx23", "cpx32")
	p.Budget = 20
	check := func(stock *hetzner.Catalogue) error {
		return p.WithTypes(nil, stock).CheckAgainstCloud(nil, nil, stock)
	}
	assert.NoError(t, check(catalogue()))
	assert.ErrorContains(t, check(stockWithout("cx23")), "cluster.budget: the plan costs 71.00 EUR")
}

func TestTheSmallestTypeGoesByTheDisk(t *testing.T) {
	smallest, _ := planOfTypes(t, "cpx22", "cpx99, cx23, cpx32").Pools[0].SmallestType(catalogue())
	assert.Equal(t, "cx23", smallest.Name)
	_, known := planOfTypes(t, "cpx99", "").Pools[0].SmallestType(catalogue())
	assert.False(t, known)
}
