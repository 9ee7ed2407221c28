import logging
import os
import socket
import subprocess
import traceback
from contextlib import suppress
from itertools import count
from threading import Thread
from urllib.parse import urlsplit

import pytest

from tests.archives import Wood, contents, survey
from tests.bench import free_port, running
from treescout.archive import facts
from treescout.workflows import InputError, sync, syncing

WOOD = Wood.grown()


class PoorLink:
    """Carries each connection to the server for so many bytes upwards, and then drops it."""

    def __init__(self, url, allowances):
        self._server, self._allowances, self.drops = urlsplit(url), allowances, 0
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._server.port}/", f":{self._socket.getsockname()[1]}/")

    def __enter__(self):
        Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self):
        with suppress(OSError):
            for allowance in self._allowances:
                near, far = self._socket.accept()[0], socket.create_connection(("127.0.0.1", self._server.port))
                Thread(target=self._carry, args=(far, near, 1 << 40), daemon=True).start()
                self._carry(near, far, allowance)

    def _carry(self, source, sink, allowance):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), source:
            while allowance > 0 and (data := source.recv(min(allowance, 1 << 16))):
                sink.sendall(data)
                allowance -= len(data)
            self.drops += allowance == 0
            for end in (sink, source):
                end.shutdown(socket.SHUT_RDWR)


def test_following_gets_through_a_link_that_keeps_dropping(database, tmp_path, monkeypatch, caplog):
    buffer = survey(tmp_path / "a", WOOD)
    sync(buffer, tmp_path / "whole.gpkg")
    monkeypatch.setattr(syncing, "RETRY_S", 0)
    monkeypatch.setattr(facts, "PIECE_BYTES", 1)
    with PoorLink(database, (round(40 * 1.4**n) for n in count())) as link, caplog.at_level(logging.DEBUG, "treescout"):
        sync(buffer, link.url, follow=True)
    assert link.drops > 20
    assert contents(database) == contents(tmp_path / "whole.gpkg")
    assert "Trying again" in caplog.text
    assert urlsplit(database).password not in caplog.text + str(contents(database))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://treescout:hunter2@127.0.0.1:{port}/tests",
        "postgresql://treescout:hunter2@127.0.0.1:{closed}/tests",
        "postgresql://treescout:hun@ter2@127.0.0.1:{port}/tests",
        "postgresql://treescout:hun/ter2@127.0.0.1:{port}/tests",
        "postgresql://treescout:hun%ter2@127.0.0.1:{port}/tests",
        "postgresql://127.0.0.1:{port}/tests?user=treescout&password=hunter2&sslmode=require",
        "postgis://treescout:hunter2@127.0.0.1:{port}/tests",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_a_password_is_in_no_message(database, tmp_path, url):
    url = url.format(port=urlsplit(database).port, closed=free_port(socket.SOCK_STREAM))
    with pytest.raises(InputError) as raised:
        sync(survey(tmp_path / "a", WOOD, windows=1), url)
    told = "".join(traceback.format_exception(raised.value.with_traceback(None)))
    assert ("hun" in told, "ter2" in told) == (False, False)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_the_command_takes_libpqs_own_settings(database, tmp_path):
    parts = urlsplit(database)
    (tmp_path / "pgpass").write_text(f"*:*:*:*:{parts.password}\n")
    (tmp_path / "pgpass").chmod(0o600)
    options = {"env": os.environ | {"PGPASSFILE": str(tmp_path / "pgpass")}, "stdout": subprocess.PIPE}
    with running(
        "sync", survey(tmp_path / "a", WOOD), "--to", database.replace(f":{parts.password}", ""), **options
    ) as process:
        assert "64 new, 0 seen again" in process.communicate(timeout=120)[0]


@pytest.mark.parametrize(
    "url", ["postgresql://me:hun@ter2@127.0.0.1/db", "--to=postgres://127.0.0.1/db?password=hunter2"]
)
def test_a_misplaced_url_is_repeated_without_its_password(url):
    with running("archive", "compare", "a.gpkg", "--", url, stderr=subprocess.PIPE) as process:
        message = process.communicate(timeout=120)[1]
    assert ("127.0.0.1/db" in message, "hun" in message, "ter2" in message) == (True, False, False)
