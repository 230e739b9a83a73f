"""Downloads, from a stand-in for the Hub on this machine."""

import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import engine

ATTENTUI = str(Path(sys.executable).with_name("attentui"))
# The Hub's library reads its address when it is imported, so each download is a process.
DOWNLOAD = """
import os, resource, sys, time
from engine.errors import UserError
from engine.importers import hub

time.sleep = lambda seconds: None  # between retries
name, trouble = sys.argv[1:]
if trouble == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

def progress(task, done, total):
    print(done, total, flush=True)
    if trouble == "cancel" and done > 0.99 * total:
        raise LookupError("cancelled")
    if trouble == "kill" and done > 0.99 * total:
        os._exit(9)

try:
    hub.download(name, progress)
except (UserError, LookupError) as error:
    sys.exit(repr(error))
"""


def tag(name):
    return hashlib.sha1(name.encode()).hexdigest()


class Hub(http.server.BaseHTTPRequestHandler):
    """As much of the Hub as a download needs, for the one model own/model."""

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        folder, path, commit = self.server.folder, self.path.partition("?")[0], "a" * 40
        files = {file.name: file.stat().st_size for file in folder.iterdir()}
        name, status, headers = path.rpartition("/")[2], 200, {}
        if "own/model" not in path:
            status, body, headers = 404, b"", {"X-Error-Code": "RepoNotFound"}
        elif path.startswith("/api/"):
            siblings = [{"rfilename": n, "size": size} for n, size in files.items()]
            body = json.dumps({"id": "own/model", "sha": commit, "siblings": siblings}).encode()
        else:
            body, headers = (
                (folder / name).read_bytes(),
                {"ETag": tag(name), "X-Repo-Commit": commit},
            )
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.server.fetched += [name] * (name in files)
            broken = self.server.breaks and name == "model.safetensors"
            self.wfile.write(body[: len(body) // 2] if broken else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(published, tmp_path):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder = shutil.copytree(published("opus"), tmp_path / "served")
    server.fetched, server.breaks = [], False
    own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": tmp_path / "hub"}
    own |= dict.fromkeys(["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"], "1500000000")  # never
    server.env = os.environ | own | {"ATTENTUI_CACHE": tmp_path / "cache", "HF_HUB_OFFLINE": "0"}
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def download(hub, name="own/model", trouble=""):
    command = [sys.executable, "-c", DOWNLOAD, name, trouble]
    return subprocess.run(command, env=hub.env, capture_output=True, text=True)


def test_a_download_survives_every_trouble_and_takes_only_what_it_needs(hub):
    needed = {file.name for file in hub.folder.iterdir()} - {"generation_config.json"}
    needed_bytes = sum((hub.folder / name).stat().st_size for name in needed)
    for needless in ("tf_model.h5", "rust_model.ot", "pytorch_model.bin", "modeling.py"):
        (hub.folder / needless).write_text("raise SystemExit")
    assert "HF_HOME" in download(hub, trouble="full").stderr
    assert download(hub, trouble="cancel").stderr == "LookupError('cancelled')\n"
    assert download(hub, trouble="kill").returncode == 9
    hub.breaks = True
    assert "Could not download all" in download(hub).stderr
    assert set(hub.fetched) == needed

    hub.breaks, hub.fetched = False, []
    reports = [tuple(map(int, line.split())) for line in download(hub).stdout.splitlines()]
    assert hub.fetched == ["model.safetensors"]
    assert reports == sorted(reports) and reports[-1] == (needed_bytes, needed_bytes)


def test_what_cannot_be_opened_is_refused_before_its_weights_come(hub):
    assert "The Hub has no model own/other" in download(hub, "own/other").stderr
    (hub.folder / "source.spm").unlink()
    assert "needs a tokenizer" in download(hub).stderr
    assert hub.fetched == ["config.json"]


@pytest.mark.slow
def test_two_first_starts_at_once_need_only_the_hubs_cache(hub):
    assert download(hub).returncode == 0
    hub.shutdown()
    hub.server_close()
    command = [ATTENTUI, "translate", "--model", "hf:own/model", "A book."]
    both = [subprocess.Popen(command, env=hub.env, stdout=subprocess.PIPE, text=True) for _ in "ab"]
    wanted = engine.load(hub.folder).translate("A book.").text + "\n"
    assert [each.communicate()[0] for each in both] == [wanted, wanted]
