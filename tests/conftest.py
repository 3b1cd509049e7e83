import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "ci",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("ci")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.is_relative_to(config.rootpath / "registered"):
            item.add_marker("slow")


class CommandLine:
    """Runs `specdiff` in a scratch folder, as a user would."""

    program = str(Path(sys.executable).with_name("specdiff"))

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, **environment):
        with self.start(*arguments, **environment) as process:
            stdout, stderr = process.communicate(timeout=1200)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def start(self, *arguments, **environment):
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "COLUMNS": "120"} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def results(self, out="out"):
        path = self.folder / out / "results.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]


@pytest.fixture
def cli(tmp_path):
    return CommandLine(tmp_path)
