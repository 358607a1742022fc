package upstream

// Source tells a pool its servers, when they change while it runs.
type Source interface {
	// Addresses is called for each request. It returns the same slice for as long as the servers are the same.
	Addresses() []Address
}
