package config

// NATS is the `nats` section.
type NATS struct{}

func (d *decoder) nats(_ *Config, _ *node) {}

// registered returns the reader of an upstream's `registered` key.
func (d *decoder) registered(_ *Config, u *Upstream) func(string, *node) {
	return d.text(&u.Registered)
}
