"""A WSGI application with the same endpoints as app.psgi."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment


def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Stream /stream, echo the body of /echo, and answer any other with its target."""
    headers = [
        ("Content-Type", "text/plain"),
        ("x-pEER", environ.get("REMOTE_PORT") or "0"),
    ]
    if environ["PATH_INFO"] == "/stream":
        start_response("200 OK", headers)
        return iter([b"one", b"two", b"three"])
    if environ["PATH_INFO"] == "/echo":
        body = environ["wsgi.input"].read()
    else:
        body = environ["RAW_URI"].encode("latin-1")
    start_response("200 OK", [*headers, ("Content-Length", str(len(body)))])
    return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]
