"""The downloader, against a server on the loopback interface."""

import gzip
import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from engine.corpus import downloads, fingerprint, load_corpus
from engine.corpus.downloads import DOWNLOADS, has_hash
from engine.errors import UserError

MULTI30K = Path(__file__).parents[3] / "shared" / "corpora" / "multi30k"


def tatoeba_zip():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("spa-eng/spa.txt", "".join(f"Cat {n}\tGato {n}\n" for n in range(20)))
        archive.writestr("spa-eng/_about.txt", "Date of this file: 2031-02-03")
    return data.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = self.server.files.get(self.path.lstrip("/"))
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut_at = {"spa-eng.zip": tatoeba_zip()}, 0, None
        for name, download in DOWNLOADS.items():
            address = f"http://127.0.0.1:{server.server_port}/"
            monkeypatch.setitem(DOWNLOADS, name, replace(download, address=address))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_tatoeba_is_downloaded_once_with_progress(server):
    seen = []
    corpus = load_corpus("tatoeba", progress=lambda *report: seen.append(report))
    size = len(server.files["spa-eng.zip"])
    assert ("Downloading spa-eng.zip", size, size) in seen
    assert (corpus.name, corpus.pairs[0]) == ("tatoeba", ("Cat 0", "Gato 0"))
    assert "2031-02-03" in corpus.report.edition
    assert load_corpus("tatoeba", "es-en").pairs[0] == ("Gato 0", "Cat 0")
    assert fingerprint("tatoeba") == fingerprint("tatoeba", "en-es")
    assert server.requests == 1


@pytest.mark.parametrize("fault", ["cut", "flipped", "web page", "missing", "oversized"])
def test_a_failed_download_leaves_nothing_in_the_cache(server, tmp_path, monkeypatch, fault):
    match fault:
        case "cut":
            server.cut_at = 100
        case "flipped":
            server.files["spa-eng.zip"] = tatoeba_zip().replace(b"Gato 7", b"Pato 7")
        case "web page":
            server.files["spa-eng.zip"] = b"<html>Sign in</html>"
        case "missing":
            server.files.clear()
        case "oversized":
            monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 100)
    with pytest.raises(UserError, match="Could not download tatoeba"):
        load_corpus("tatoeba")
    assert not list(tmp_path.iterdir())


def test_ctrl_c_leaves_nothing_in_the_cache(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_corpus("tatoeba", progress=interrupt)
    assert not list(tmp_path.iterdir())


def test_offline_the_message_says_where_to_put_the_file(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError) as error:
        load_corpus("tatoeba")
    assert str(error.value).endswith(f"/spa-eng.zip and put it in {tmp_path}")
    (tmp_path / "spa-eng.zip").write_bytes(tatoeba_zip())
    assert len(load_corpus("tatoeba").pairs) == 20


def test_one_wrong_hash_keeps_every_file_out_of_the_cache(server, tmp_path, monkeypatch):
    good = {"train.de.gz": gzip.compress(b"Hund\n"), "train.en.gz": gzip.compress(b"Dog\n")}
    checks = {name: has_hash(hashlib.sha256(data).hexdigest()) for name, data in good.items()}
    monkeypatch.setitem(DOWNLOADS, "multi30k", replace(DOWNLOADS["multi30k"], files=checks))
    server.files = good | {"train.en.gz": gzip.compress(b"Cat\n")}
    with pytest.raises(UserError, match=r"train.en.gz arrived damaged"):
        load_corpus("multi30k")
    assert not list(tmp_path.iterdir())
    server.files = good
    assert load_corpus("multi30k").pairs == [("Hund", "Dog")]


@pytest.mark.skipif(not MULTI30K.is_dir(), reason="Multi30k is not beside this checkout")
def test_the_real_multi30k_files_match_their_pinned_hashes(server):
    server.files = {path.name: path.read_bytes() for path in MULTI30K.iterdir()}
    assert fingerprint("multi30k") == fingerprint(str(MULTI30K), "de-en")
