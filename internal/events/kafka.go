package events

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Kafka says how to reach a topic.
type Kafka struct {
	Brokers []string
	Topic   string
	// TLS is nil for none.
	TLS *tls.Config
	// Mechanism is a key of Mechanisms, or "" for no SASL.
	Mechanism, User, Password string

	patience time.Duration // if not the default
}

// Mechanisms are those of SASL, by name.
var Mechanisms = map[string]func(user, password string) sasl.Mechanism{
	"plain": func(user, password string) sasl.Mechanism {
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	},
	"scram-sha-256": func(user, password string) sasl.Mechanism {
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	},
	"scram-sha-512": func(user, password string) sasl.Mechanism {
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	},
}

// patience is how long a batch may take. Within it the client tries again by itself, and the broker drops its repeats.
const patience = 15 * time.Second

// producer is the sink of a topic. A key stays in one partition, which keeps an account's events in order.
type producer struct {
	Kafka
	client  *kgo.Client
	trouble atomic.Pointer[error] // the last that the client logged
}

func (p *producer) connect() (err error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(p.Brokers...), kgo.ClientID("graft"), kgo.DefaultProduceTopic(p.Topic), kgo.AllowAutoTopicCreation(),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(time.Second), kgo.DisableClientMetrics(), kgo.WithLogger(p),
	}
	if p.TLS != nil {
		options = append(options, kgo.DialTLSConfig(p.TLS))
	}
	if p.Mechanism != "" {
		options = append(options, kgo.SASL(Mechanisms[p.Mechanism](p.User, p.Password)))
	}
	p.client, err = kgo.NewClient(options...)
	return err
}

func (p *producer) send(ctx context.Context, batch []record) (int, error) {
	if p.client == nil {
		if err := p.connect(); err != nil {
			return 0, err
		}
	}
	p.trouble.Store(nil)
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(p.patience, patience))
	defer cancel()
	type result struct {
		index int
		err   error
	}
	results := make(chan result, len(batch))
	for i, r := range batch {
		p.client.Produce(context.Background(), &kgo.Record{Key: r.key, Value: r.json}, func(_ *kgo.Record, err error) { results <- result{i, err} })
	}
	arrived, sent := make([]bool, len(batch)+1), 0
	for sent < len(batch) {
		var r result
		select {
		case r = <-results:
		case <-ctx.Done():
			r.err = ctx.Err()
			if cause := p.trouble.Load(); cause != nil {
				r.err = *cause
			}
		}
		if r.err != nil {
			p.close() // nothing else takes back a record that may be on its way
			return sent, fmt.Errorf("topic %s: %w", p.Topic, r.err)
		}
		for arrived[r.index] = true; arrived[sent]; {
			sent++
		}
	}
	return sent, nil
}

func (p *producer) close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// Level implements kgo.Logger.
func (*producer) Level() kgo.LogLevel { return kgo.LogLevelInfo }

// Log implements kgo.Logger. A batch that times out says nothing of why, so the cause is taken from here.
func (p *producer) Log(_ kgo.LogLevel, _ string, pairs ...any) {
	for _, value := range pairs {
		if err, ok := value.(error); ok {
			p.trouble.Store(&err)
		}
	}
}
