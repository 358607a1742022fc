"""A Flask application with a secret part, for the tests of `auth`. It believes whatever reaches it."""

import flask
from werkzeug.wrappers import Response

app = flask.Flask(__name__)


@app.route("/admin")
@app.route("/admin/<path:rest>")
@app.route("/orders", methods=["DELETE"])
def admin(rest: str = "") -> str:
    """Give away the secret, and who is thought to be asking."""
    return f"SECRET {flask.request.headers.get('X-User', '')}"


@app.route("/open/<path:rest>")
def public(rest: str) -> str:
    """Say who is thought to be asking."""
    return f"open {flask.request.headers.get('X-User', '')}"


@app.route("/login", methods=["GET", "POST"])
def login() -> Response:
    """Answer a bad password with 200, as many applications do."""
    given = flask.request.get_json(silent=True) or flask.request.values
    if flask.request.method == "GET":
        return Response("a form")
    if given.get("password") != "hunter2-right":
        return flask.jsonify(ok=False)
    response = flask.jsonify(
        ok=True, user={"id": 17, "name": given["name"], "scope": "admin"}
    )
    response.set_cookie("sid", "session-of-" + given["name"])
    return response


@app.route("/whoami")
def whoami() -> Response:
    """Name the owner of a session."""
    name = flask.request.cookies.get("sid", "").partition("session-of-")[2]
    return flask.jsonify(sub=name) if name else flask.redirect("/login")
