package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// latin1Agent is latin1Text as an old client sends it. Python reads a header as Latin-1, and Go as UTF-8.
	latin1Agent = "Caf\xe9Browser/1.0"
	latin1Text  = "CaféBrowser/1.0"
	// pace is each client's pause between requests, which leaves gunicorn time for the extra calls.
	pace = 25 * time.Millisecond
)

// crowd is the users calling /uuid and /user-agent by turns, at a steady pace. Its context ends with the first failure.
type crowd struct {
	latin1        atomic.Bool // one user in five sends latin1Agent
	sent, garbled atomic.Int64
	stop          func()
}

func startCrowd(ctx context.Context, g *graft) (*crowd, context.Context) {
	ctx, end := context.WithCancelCause(ctx)
	var calling sync.WaitGroup
	c := &crowd{stop: func() {
		end(nil)
		calling.Wait()
	}}
	calling.Go(func() {
		spread(ctx, func(n int) bool {
			time.Sleep(pace)
			if err := c.call(ctx, g, n); err != nil {
				end(err)
			}
			return true
		})
	})
	return c, ctx
}

func (c *crowd) call(ctx context.Context, g *graft, n int) error {
	c.sent.Add(1)
	user := n / 2 % users
	if n%2 == 0 {
		r, err := send(ctx, http.MethodGet, g.url("/uuid"), []string{"X-User-Id: " + userName(user)}, "")
		if err == nil && !hasUUID(r) {
			err = fmt.Errorf("/uuid got %d from server %q: %.100q", r.status, r.server, r.body)
		}
		return err
	}
	agent, want := "demo", "demo"
	if c.latin1.Load() && user%5 == 0 {
		agent, want = latin1Agent, latin1Text
	}
	got, server, err := askAgent(ctx, g, user, agent)
	switch {
	case err != nil || got == want:
		return err
	case agent == latin1Agent && server == goServer:
		c.garbled.Add(1)
		return nil
	}
	return fmt.Errorf("server %q took %q for %q", server, agent, got)
}

// askAgent returns what /user-agent makes of an agent, and who said so. Any status but 200 is an error.
func askAgent(ctx context.Context, g *graft, user int, agent string) (got, server string, err error) {
	r, err := send(ctx, http.MethodGet, g.url("/user-agent"), []string{"X-User-Id: " + userName(user), "User-Agent: " + agent}, "")
	if err != nil {
		return "", "", err
	}
	var body map[string]string
	if r.status != http.StatusOK || json.Unmarshal(r.body, &body) != nil {
		return "", "", fmt.Errorf("/user-agent got %d from server %q: %.100q", r.status, r.server, r.body)
	}
	return body["user-agent"], r.server, nil
}

// promote leaves /uuid and /user-agent to the guard, and waits until it has given Go every user.
func promote(ctx context.Context, g *graft) error {
	fmt.Println("Both wait for evidence at each of shadow, 5% and 25%. No command moves them.")
	for _, name := range []string{"uuid", "user-agent"} {
		m, err := g.await(ctx, name, func(m migration) bool { return m.Stage == "100%" || m.Held })
		if err != nil {
			return err
		}
		if m.Held {
			return fmt.Errorf("%s was rolled back with no fault: %s", name, m.Reason)
		}
		if err := g.show(ctx, "history", name); err != nil {
			return err
		}
		changes, err := g.history(ctx, name)
		if err != nil {
			return err
		}
		const want = "[{5% guard} {25% guard} {100% guard}]"
		if got := fmt.Sprint(changes[max(0, len(changes)-3):]); got != want {
			return fmt.Errorf("the last changes of %s are %s, want %s", name, got, want)
		}
	}
	return nil
}

// armGuard starts /uuid over, and gives it and /user-agent to the guard.
func armGuard(ctx context.Context, g *graft) error {
	fmt.Print("/uuid goes back to shadow, to make the same trip unattended, beside /user-agent.\n")
	if err := g.show(ctx, "move", "uuid", "shadow"); err != nil {
		return err
	}
	fmt.Print("\nThese guard settings are short, so that it takes seconds. The defaults are 0.1%\nof mismatches, 1% of errors, 250ms and 10m.\n\n")
	g.settings.Auto = true
	if err := g.reload(); err != nil {
		return err
	}
	fmt.Println()
	_, err := g.await(ctx, "user-agent", func(migration) bool { return true })
	return err
}

// garble brings clients that the port gets wrong, and waits for the guard to take them away from it.
func garble(ctx context.Context, g *graft, c *crowd) error {
	got, server, err := askAgent(ctx, g, 0, latin1Agent)
	if err != nil {
		return err
	}
	if got == latin1Text || server != goServer {
		return fmt.Errorf("server %q answered %q, want Go to garble it", server, got)
	}
	fmt.Printf("One user in five now sends %+q, in Latin-1.\nGo answers %q, with status 200: no error rate would show it.\n", latin1Agent, got)

	began := time.Now()
	c.latin1.Store(true)
	if _, err := g.await(ctx, "user-agent", func(m migration) bool { return m.Held }); err != nil {
		return err
	}
	fmt.Printf("The guard rolled it back within %.1f s, after %d garbled answers.\n", time.Since(began).Seconds(), 1+c.garbled.Load())
	changes, err := g.history(ctx, "user-agent")
	if err != nil {
		return err
	}
	if last := changes[len(changes)-1]; last != (change{"shadow", "guard"}) {
		return fmt.Errorf("the last change of user-agent is %v, want the guard's rollback", last)
	}
	if err := g.show(ctx, "status", "user-agent"); err != nil {
		return err
	}
	if err := g.show(ctx, "diffs", "user-agent"); err != nil {
		return err
	}

	for user := 0; user < users; user += 25 {
		if got, server, err = askAgent(ctx, g, user, latin1Agent); err != nil {
			return err
		} else if got != latin1Text || server != pythonServer {
			return fmt.Errorf("after the rollback, server %q answered %q", server, got)
		}
	}
	uuid, err := g.await(ctx, "uuid", func(migration) bool { return true })
	if err != nil {
		return err
	}
	if uuid.Stage != "100%" {
		return fmt.Errorf("uuid went to %s with the rollback of user-agent: %s", uuid.Stage, uuid.Reason)
	}
	fmt.Printf("\nPython answers /user-agent again, with %q, and /uuid stays on Go.\n", got)
	fmt.Printf("%d requests since the guard took over, and none failed.\n", c.sent.Load())
	return nil
}
