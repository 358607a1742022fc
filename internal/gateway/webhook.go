package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"graft/internal/store"
)

// Limits on the webhook.
const (
	webhookQueue    = 1024
	webhookTries    = 8
	webhookPatience = 5 * time.Second
	// webhookPause doubles after each try, to a minute in all.
	webhookPause = 500 * time.Millisecond
	// webhookLast is how long changes may still be sent when the gateway stops.
	webhookLast = 2 * time.Second
)

// webhook posts changes of stage, in order.
type webhook struct {
	log    *slog.Logger
	url    atomic.Pointer[string]
	queue  chan store.Change
	cancel context.CancelFunc
	done   chan struct{}
}

// webhookClient goes nowhere but to the configured URL.
var webhookClient = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true}, Timeout: webhookPatience,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func startWebhook(address string, log *slog.Logger) *webhook {
	ctx, cancel := context.WithCancel(context.Background())
	w := &webhook{log: log, queue: make(chan store.Change, webhookQueue), cancel: cancel, done: make(chan struct{})}
	w.url.Store(&address)
	go func() {
		defer close(w.done)
		for c := range w.queue {
			if err := w.deliver(ctx, c); err != nil {
				log.Error("the webhook did not take a change", "migration", c.Migration, "change", c.ID, "error", err)
			}
		}
	}()
	return w
}

func (w *webhook) tell(c store.Change) {
	select {
	case w.queue <- c:
	default:
		w.log.Error("too many changes are waiting for the webhook", "migration", c.Migration, "change", c.ID)
	}
}

// stop must follow the last tell.
func (w *webhook) stop() {
	close(w.queue)
	defer time.AfterFunc(webhookLast, w.cancel).Stop()
	<-w.done
	w.cancel()
}

func (w *webhook) deliver(ctx context.Context, c store.Change) error {
	// Chat services show a field named text.
	content, err := json.Marshal(struct {
		store.Change
		Text string `json:"text"`
	}{c, fmt.Sprintf("graft: %s: %s -> %s: %s", c.Migration, c.From, c.Stage, c.Reason)})
	if err != nil {
		return err
	}
	for try := range webhookTries {
		if err = w.post(ctx, content); err == nil || try == webhookTries-1 {
			break
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(webhookPause << try):
		}
	}
	return err
}

func (w *webhook) post(ctx context.Context, content []byte) error {
	address := *w.url.Load()
	if address == "" {
		return nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(content))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := webhookClient.Do(req)
	if withURL := new(url.Error); errors.As(err, &withURL) {
		return withURL.Err // the URL is often a secret
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", resp.StatusCode)
	}
	return nil
}
