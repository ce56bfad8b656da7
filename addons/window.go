package addons

import (
	"cmp"
	"time"
	_ "time/tzdata" // so that a zone is valid on every machine or on none

	"github.com/hk8s/hk8s/internal/config"
)

// Window is when maintenance may start.
type Window struct {
	// Days are the days of the week. Default: all.
	Days []Day `json:"days,omitempty"`
	// Start is the time of day, as 02:00. Default: 02:00 for kured and 05:00 for systemUpgrade.
	Start string `json:"start,omitempty" clean:"trim"`
	// End goes with start, and may be past midnight. Default: 04:00 for kured and 07:00 for systemUpgrade.
	End string `json:"end,omitempty" clean:"trim"`
	// TimeZone is a name such as Europe/Berlin. Default: UTC.
	TimeZone string `json:"timeZone,omitempty" clean:"trim"`
}

// Day is a day of the week.
type Day string

// Choices lists the valid values.
func (Day) Choices() []string { return []string{"mon", "tue", "wed", "thu", "fri", "sat", "sun"} }

func (w Window) withDefaults(start, end string) Window {
	if w.Start == "" && w.End == "" {
		w.Start, w.End = start, end
	}
	w.TimeZone = cmp.Or(w.TimeZone, "UTC")
	return w
}

func (w Window) days() []string {
	if len(w.Days) == 0 {
		return Day("").Choices()
	}
	var days []string
	for _, day := range w.Days {
		days = append(days, string(day))
	}
	return days
}

func (w Window) check(f *config.Faults, path string) {
	if f.Limit(path+".days", len(w.Days), maxEntries) {
		for i, day := range w.Days {
			config.Choice(f, config.Index(path+".days", i), day)
		}
	}
	clock := func(key, text string) (time.Time, bool) {
		parsed, err := time.Parse("15:04", text)
		if err != nil {
			f.Add(path+"."+key, "%q is not a time of day such as 02:00; set start and end together", text)
		}
		return parsed, err == nil
	}
	start, startOK := clock("start", w.Start)
	if end, ok := clock("end", w.End); ok && startOK && start.Equal(end) {
		f.Add(path+".end", "equals start, so the window never opens; for the whole day use 00:00 and 23:59")
	}
	if _, err := time.LoadLocation(w.TimeZone); err != nil || w.TimeZone == "Local" {
		f.Add(path+".timeZone", "%q is not a time zone such as Europe/Berlin", w.TimeZone)
	}
}
