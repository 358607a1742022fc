package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"graft/internal/admin"
	"graft/internal/config"
	"graft/internal/gateway"
	"graft/internal/store"
)

// upgradePatience is how long a new process has to start.
const upgradePatience = time.Minute

// service is the process of `graft serve`: what it holds, and what signals make of it.
type service struct {
	log     *slog.Logger
	path    string // of the binary
	sockets sockets
	folder  *admin.Folder
	gateway *gateway.Gateway
	api     *admin.Server

	stops, reloads, upgrades chan os.Signal
}

func serve(c *config.Config, from *inheritance, stdout io.Writer, log *slog.Logger) (err error) {
	s := &service{
		log: log, path: ownPath(), sockets: sockets{inherited: from.sockets},
		stops: watch(2, syscall.SIGINT, syscall.SIGTERM), reloads: watch(1, syscall.SIGHUP), upgrades: watch(1, syscall.SIGUSR2),
	}
	signal.Ignore(syscall.SIGPIPE) // a log whose reader has gone must not end the gateway

	if from.lock != nil {
		s.folder, err = admin.Inherit(c.Data, from.lock)
	} else {
		s.folder, err = admin.Claim(c.Data)
	}
	if err != nil {
		return err
	}
	defer s.folder.Release()
	db, err := store.Open(c.Data)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := s.start(c, gateway.Environment{Store: db, Log: log, Stdout: stdout, Listen: s.sockets.listenForClients}); err != nil {
		return err
	}
	log.Info("serving", "listen", strings.Join(s.gateway.Addresses(), ","), "admin", s.api.Address(), "data", c.Data)
	log.Info("dashboard", "link", s.api.Link())
	s.logStages()
	if from.tell(nil); from.lock == nil {
		notify(log, "READY=1")
	}

	for {
		select {
		case <-s.stops:
			return s.stop()
		case <-s.reloads:
			s.reload()
		case <-s.upgrades:
			if s.upgrade() {
				return s.retire()
			}
		}
	}
}

func watch(room int, signals ...os.Signal) chan os.Signal {
	c := make(chan os.Signal, room)
	signal.Notify(c, signals...)
	return c
}

func (s *service) start(c *config.Config, env gateway.Environment) (err error) {
	defer closeAll(&s.sockets.inherited)
	// The gateway binds first, so that an admin port left to its default gives way to a listener on the same port.
	if s.gateway, err = gateway.Start(c, env); err != nil {
		return err
	}
	l, err := s.sockets.listen(true, c.Admin, func() (net.Listener, error) { return admin.Listen(c.Admin) })
	if err == nil {
		s.api, err = admin.Start(l, s.gateway, s.folder, s.log)
	}
	if err != nil {
		closeAll(&s.sockets.held)
		return errors.Join(err, s.gateway.Stop(context.Background()))
	}
	return nil
}

// config returns the configuration in force.
func (s *service) config() *config.Config {
	c, _ := s.gateway.Migrations()
	return c
}

func (s *service) reload() {
	file := s.config().File
	if file == "" {
		s.reopenLog()
		s.log.Warn("there is no file to reload")
		return
	}
	c, err := config.Load(file)
	if err == nil {
		err = s.gateway.Reload(c)
	}
	if s.api.CountReload(err); err != nil {
		s.reopenLog()
		s.log.Error("the reload failed, and the old configuration is still serving", "error", err)
		return
	}
	s.log.Info("reloaded", "file", file)
	s.logStages()
}

func (s *service) reopenLog() {
	if err := s.gateway.ReopenLog(); err != nil {
		s.log.Error("the access log could not be opened anew, and lines go to the old one", "error", err)
	}
}

func (s *service) logStages() {
	_, migrations := s.gateway.Migrations()
	for _, m := range migrations {
		s.log.Info("migration", "name", m.Name(), "stage", m.Period().Stage, "held", m.Period().Held)
	}
}

// stop fails /health, serves on until load balancers have noticed, and then ends. A second signal cuts both waits short.
// The admin API is the last to go, so that a rollback works for as long as a request can be routed.
func (s *service) stop() error {
	s.api.Drain()
	notify(s.log, "STOPPING=1")
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go s.awaitStop(ctx, cancel)
	if drain := s.config().Timeouts.Drain; drain > 0 {
		s.log.Info("draining", "for", drain)
		sleep(ctx, drain)
	}
	s.log.Info("stopping")
	closeAll(&s.sockets.held)
	defer s.api.Close()
	return s.gateway.Stop(ctx)
}

// awaitStop calls then at the next signal to stop, unless ctx ends first. Meanwhile the access log follows rotations.
func (s *service) awaitStop(ctx context.Context, then func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.stops:
			then()
			return
		case <-s.reloads:
			s.reopenLog()
		case <-s.upgrades:
			s.log.Warn("this process is ending, and cannot be upgraded")
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// upgrade reports whether a new process has taken over.
func (s *service) upgrade() bool {
	s.log.Info("upgrading", "binary", s.path)
	// This leaves the signal in s.stops as well, where it stops whichever process is serving afterwards.
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer cancel()
	ctx, cancel = context.WithTimeoutCause(ctx, upgradePatience, fmt.Errorf("%s did not serve within %v", s.path, upgradePatience))
	defer cancel()

	s.gateway.SaveRoutes()
	s.api.HandOver()
	findings, pid := s.gateway.Findings(), 0
	err := findings.HandOver()
	if err == nil {
		pid, err = startSuccessor(ctx, s.path, s.folder.Lock(), s.sockets.held)
	}
	if err != nil {
		findings.Resume()
		s.gateway.Functions().Resume()
		s.api.CountFailedUpgrade()
		s.log.Error("the upgrade failed, and the old process is still serving", "error", errors.Join(err, s.api.Resume()))
		return false
	}
	notify(s.log, fmt.Sprint("MAINPID=", pid))
	findings.HandedOver()
	s.gateway.Functions().HandedOver()
	s.gateway.LeaveRoutes()
	closeAll(&s.sockets.held)
	s.api.HandedOver()
	// What was asked during the upgrade was meant for the gateway, which is now the new process.
	for sig, asked := range map[syscall.Signal]chan os.Signal{
		syscall.SIGTERM: s.stops, syscall.SIGHUP: s.reloads, syscall.SIGUSR2: s.upgrades,
	} {
		if len(asked) > 0 {
			_ = syscall.Kill(pid, sig)
		}
	}
	s.log.Info("upgraded", "pid", pid)
	return true
}

// retire serves the connections that this process has until they close. A signal gives them as long as a stop would.
func (s *service) retire() error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go s.awaitStop(ctx, func() {
		timeouts := s.config().Timeouts
		defer time.AfterFunc(timeouts.Drain+timeouts.Stop, cancel).Stop()
		s.awaitStop(ctx, cancel)
	})
	var closing sync.WaitGroup
	closing.Go(s.api.Close)
	err := s.gateway.Retire(ctx)
	closing.Wait()
	s.log.Info("retired", "pid", os.Getpid())
	return err
}
