"""What a run makes of each answer from the Hub, for which a local server stands."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from specdiff.cases.serving.configs import preset_config

CONFIG = json.dumps(preset_config("llama3")).encode()
ASK = """
import sys
from specdiff.cases.serving.configs import folder_of
for name in sys.argv[1:]:
    try:
        print(folder_of(name, None, {}).is_dir())
    except Exception as error:
        print(type(error).__name__)
"""


class Hub(BaseHTTPRequestHandler):
    """The repository `A/B` answers A for its config.json, and B for any other file."""

    def do_HEAD(self):
        config, other = self.path.split("/")[1:3]
        answer = config if self.path.endswith("/config.json") else other
        status, _, code = answer.partition("-")
        self.send_response(int(status) if status.isdigit() else 404)
        headers = {"X-Repo-Commit": "0" * 40, "ETag": '"a"', "X-Error-Code": code}
        for name, value in (headers | {"Content-Length": str(len(CONFIG))}).items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONFIG)


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        server.shutdown()


def test_only_a_missing_file_is_passed_over(hub):
    expected = {
        "200/404-EntryNotFound": "True",
        "200/404": "True",
        "200/400": "UsageError",
        "200/403": "UsageError",
        "200/501": "UsageError",
        "404-EntryNotFound/x": "Unreadable",
        "404-RevisionNotFound/x": "UsageError",
        "501/x": "UsageError",
        "401-GatedRepo/x": "Denied",
        "403/x": "Denied",
    }
    command = [sys.executable, "-c", ASK, *expected]
    done = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True, check=True)
    assert dict(zip(expected, done.stdout.split(), strict=True)) == expected


@pytest.mark.slow
def test_a_preset_does_not_pass_for_a_config_that_is_denied(cli, hub):
    command = "sglang serve 403/Llama-3.1-8B-Instruct"
    done = cli("run", "--server-args", command, "--cases", 1, "-n", 1, **hub)
    assert done.returncode == 5, done.stderr
    assert "not tested: 403/Llama-3.1-8B-Instruct itself, since the Hub denies" in done.stdout
