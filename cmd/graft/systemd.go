package main

import (
	"log/slog"
	"net"
	"os"
	"time"
)

// notifyVariable names the socket of a service manager that wants to be told of changes, as in sd_notify(3).
const notifyVariable = "NOTIFY_SOCKET"

func notify(log *slog.Logger, state string) {
	path := os.Getenv(notifyVariable)
	if path == "" {
		return
	}
	c, err := net.Dial("unixgram", path)
	if err == nil {
		defer c.Close()
		_ = c.SetDeadline(time.Now().Add(5 * time.Second))
		_, err = c.Write([]byte(state))
	}
	if err != nil {
		log.Warn("the service manager could not be notified", "error", err)
	}
}
