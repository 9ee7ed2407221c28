"""Serving the review page, on loopback and to that page alone."""

import logging
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock, Thread
from typing import Annotated, Any

from flask import Blueprint, Flask, Response, abort, jsonify, request
from pydantic import Field
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from treescout.archive.pages.rendering import render
from treescout.archive.review.desk import Desk
from treescout.edge.documents import Record, validate
from treescout.edge.errors import InputError

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 1 << 16
LONGEST_NAME = 100
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Trees(Record):
    trees: list[Annotated[int, Field(ge=0, lt=1 << 62)]] = Field(min_length=1, max_length=5000)


class _Naming(_Trees):
    species: str = Field(max_length=LONGEST_NAME, pattern=r"^[^\x00-\x08\x0e-\x1f]*$")


@contextmanager
def serving(desk: Desk, title: str, report: Callable[[], bytes], port: int) -> Iterator[str]:
    """Gives the page's address. Its secret path keeps out the machine's other users."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; leave --port out") from error
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # it would log each request, secret and all
    port, secret, lock = listener.getsockname()[1], secrets.token_urlsafe(16), Lock()
    app = _make_app(port, secret)
    app.register_blueprint(_routes(desk, title, report, lock), url_prefix=f"/{secret}")
    with listener, make_server(LOOPBACK, port, app, threaded=True, fd=listener.fileno()) as server:
        Thread(target=server.serve_forever, args=(0.1,), name="treescout-review", daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{port}/{secret}/"
        finally:
            server.shutdown()
            lock.acquire()  # what is in hand ends, and nothing else begins


def _make_app(port: int, secret: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    hosts = {f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}

    @app.before_request
    def refuse_strangers() -> None:
        """A site whose name has been pointed at this machine still sends that name as the host."""
        own = f"http://{request.host}"
        foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.host not in hosts or request.headers.get("Origin", own) != own or foreign:
            abort(403, "This page answers only to itself, on this machine.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), secret.encode()):
            abort(403, "Open the whole address that `treescout review` printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> tuple[Response, int]:
        return jsonify(error=error.description), error.code or 500

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def explain_fault(error: Exception) -> tuple[Response, int]:
        return jsonify(error=str(error)), 400

    return app


def _routes(desk: Desk, title: str, report: Callable[[], bytes], lock: Lock) -> Blueprint:
    routes = Blueprint("review", __name__)

    def name(content: Any) -> object:
        naming = validate(content, _Naming, "the request")
        return desk.name(sorted(set(naming.trees)), naming.species)

    def trees(content: Any) -> list[int]:
        return sorted(set(validate(content, _Trees, "the request").trees))

    actions: dict[str, Callable[[Any], object]] = {
        "load": lambda content: desk.load(),
        "pictures": lambda content: desk.pictures(trees(content)),
        "name": name,
        "reject": lambda content: desk.reject(trees(content)),
        "undo": lambda content: desk.undo(),
        "teach": lambda content: desk.teach(),
    }
    routes.add_url_rule(
        "/", "page", lambda: render("review", (), None, served=True, title=title, longest_name=LONGEST_NAME)
    )
    routes.add_url_rule("/report", "report", report)

    @routes.post(f"/<any({', '.join(actions)}):action>")
    def act(action: str) -> Response:
        content = request.get_json()
        with lock:
            return jsonify(actions[action](content))

    return routes
