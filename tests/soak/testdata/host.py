"""A legacy service with two functions that are being cut over. Its argument is its port."""

import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pricing

journal = os.open("writes", os.O_WRONLY | os.O_APPEND)


def caller(user, call):
    return user


@pricing.cutover("prices", go=pricing.quote, effect="none", key=caller, shape=dict)
def quote(user, call):
    return {"side": "legacy", "user": user, "id": call}


@pricing.cutover("prices", go=pricing.charge, key=caller, shape=dict)
def charge(user, call):
    os.write(journal, f"{call} function-legacy\n".encode())
    return {"side": "legacy", "user": user, "id": call}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.path == "/sidecar":
            self.reply(200, "host", str(pricing.pid()))
        else:
            self.call(quote)

    def do_POST(self):
        self.call(charge)

    def call(self, function):
        try:
            answer = function(self.headers["X-Key"], self.path.rpartition("/")[2])
        except pricing.BindingError as error:
            self.reply(502, "host", str(error))
        else:
            self.reply(
                200, "function-" + answer["side"], f"{answer['user']} {answer['id']}"
            )

    def reply(self, status, origin, text):
        self.send_response(status)
        self.send_header("X-Origin", origin)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
