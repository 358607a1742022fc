package functions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"graft/internal/bind/rt"
	"graft/internal/body"
	"graft/internal/migration"
)

// The reasons for which a call is not run again.
var (
	ErrNoWatcher = errors.New("no worker that has this function is connected: start one with GRAFT_DATA set, and have it make a call")
	ErrWrites    = errors.New("the function writes now, and so is never run again")
)

// Rerun returns today's answer of Go's to stored arguments, from the newest watcher that has the function. It waits until
// ctx ends, which must have a deadline.
func (h *Hub) Rerun(ctx context.Context, migration string, f *body.Function, arguments []byte) (body.Answer, error) {
	request, answered := rt.Rerun{Arguments: arguments}, make(chan rt.Answer, 1)
	if f.Form != nil {
		if err := json.Unmarshal(f.Form, &request.Form); err != nil {
			return body.Answer{}, err
		}
	}
	w, err := h.enrol(named{migration, f.Name}, &request, answered)
	if err != nil {
		return body.Answer{}, err
	}
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(w.reruns, request.Number)
	}()
	if err := w.send(ctx, &request); err != nil {
		return body.Answer{}, err
	}
	select {
	case a := <-answered:
		return answerOf(&a), nil
	case <-ctx.Done():
		return body.Answer{}, errors.New("the worker's watcher gave no answer within the migration's timeout")
	case <-w.gone:
		if len(answered) == 0 {
			return body.Answer{}, errors.New("the worker's watcher ended before it answered")
		}
		a := <-answered
		return answerOf(&a), nil
	}
}

// enrol picks the watcher, and gives the request its numbers there.
func (h *Hub) enrol(wanted named, request *rt.Rerun, answered chan<- rt.Answer) (*watcher, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.present[wanted].writers > 0 {
		return nil, ErrWrites
	}
	for _, w := range slices.Backward(h.watchers) {
		for _, f := range w.declared {
			if f.named == wanted {
				w.number++
				request.Number, request.ID, w.reruns[w.number] = w.number, f.id, answered
				return w, nil
			}
		}
	}
	return nil, ErrNoWatcher
}

func (w *watcher) send(ctx context.Context, request *rt.Rerun) error {
	line, err := json.Marshal(request)
	if err != nil {
		return errors.New("with what was supplied, the arguments are no JSON") // the cause would quote a secret
	}
	w.writing.Lock()
	defer w.writing.Unlock()
	deadline, _ := ctx.Deadline()
	_ = w.conn.SetWriteDeadline(deadline)
	if n, err := w.conn.Write(append(line, '\n')); err != nil {
		if n > 0 { // nothing can follow half a line
			_ = w.conn.CloseRead()
		}
		return fmt.Errorf("the worker's watcher did not take the call: %w", errors.Unwrap(err))
	}
	return nil
}

func (w *watcher) reran(r *rt.Reran, dropped migration.Skip) {
	if dropped != "" {
		r.Go = rt.Answer{Failed: "Go's answer could not be kept: " + string(dropped)}
	}
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	if answered := w.reruns[r.Number]; answered != nil {
		delete(w.reruns, r.Number)
		answered <- r.Go
	}
}
