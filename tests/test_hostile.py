"""Output that cannot be written, and users' text that would steer whatever shows it."""

import csv
import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from specdiff.cases.markdown import code, code_block, prose

RUN = Path(__file__).parent / "released/89a0c11/unfinished"
STEERING = "\x1b\r\x07\x9b\u202e\u2066"
HOSTILE = f"a{STEERING}[2Jb @octocat"
CASE = {"mode": "decode", "requests": [{"prefix": 3}], "page_size": 2}
DECODE = "sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode"


def raw(cli, *arguments, stdout=subprocess.PIPE, **environment):
    """Unlike `cli`, keeps carriage returns."""
    return subprocess.run(
        [cli.program, *map(str, arguments)],
        cwd=cli.folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""} | environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
    )


def is_inert(output):
    return "[2Jb" in output.decode() and not {*STEERING} & {*output.decode()}


def mentions(markdown):
    """The names that GitHub would notify: those outside code."""
    html = re.sub(r"(?s)<code.*?</code>", "", MarkdownIt().render(markdown))
    return re.findall(r"@\w+", html)


def write_patch(path, preamble):
    path.write_text(
        json.dumps({"patches": [{"target": DECODE, "preamble": preamble, "edits": []}]})
    )
    (path.parent / "case.json").write_text(
        json.dumps({"format": 1, "backend": "fa3", "case": CASE})
    )


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    "command",
    [
        *(["--version"], ["--help"], ["reverts"], ["suite", "--dry-run"], ["report", RUN]),
        *(["report", RUN, "--format", "csv"], ["compare", RUN, RUN]),
        ["run", "--cases", 1, "--out", "out"],
    ],
    ids=lambda command: command[0],
)
@pytest.mark.slow
def test_a_full_disk_is_one_line(cli, command, unbuffered):
    with open("/dev/full", "w") as full:
        done = raw(cli, *command, stdout=full, PYTHONUNBUFFERED=unbuffered)
    message = "cannot write to standard output: No space left on device; send it elsewhere"
    assert (done.returncode, done.stderr.decode()) == (2, f"specdiff: {message}\n")


@pytest.mark.parametrize("preamble", ["(" * 5000, "-" * 50_000 + "1", "1+" * 50_000 + "1"], ids=len)
def test_a_deeply_nested_patch_is_one_line(cli, preamble):
    write_patch(cli.folder / "deep.yaml", preamble)
    done = cli("replay", "case.json", "--patch", "deep.yaml")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "is not Python" in done.stderr


def test_an_error_quotes_little_of_a_long_input(cli):
    done = cli("run", "--where", "(" * 5000)
    assert (done.returncode, len(done.stderr) < 600) == (2, True)


@pytest.mark.parametrize("command", [["replay", HOSTILE], ["run", f"--{HOSTILE}"]])
def test_errors_are_inert(cli, command):
    done = raw(cli, *command)
    assert (done.returncode, is_inert(done.stderr)) == (2, True)


def test_an_exception_and_a_patchs_name_are_inert(cli):
    write_patch(patch := cli.folder / f"{HOSTILE}.yaml", f"raise RuntimeError({HOSTILE!a})")
    done = raw(cli, "replay", "case.json", "--patch", patch)
    assert (done.returncode, is_inert(done.stdout)) == (1, True)


def test_pytests_output_is_inert(cli):
    write_patch(patch := cli.folder / f"{HOSTILE}.yaml", f"raise RuntimeError({HOSTILE!a})")
    test = "def test_a(specdiff):\n    specdiff.search('fa3', 'decode', cases=1)\n"
    (cli.folder / "test_a.py").write_text(test)
    command = [sys.executable, "-m", "pytest", "--color=no", "--device=cpu", f"--patch={patch}"]
    done = subprocess.run(command, cwd=cli.folder, capture_output=True)
    assert (done.returncode, is_inert(done.stdout)) == (1, True)


def test_an_exported_issue_is_inert(cli):
    issue = dict.fromkeys(("title", "cause", "note", "reached_by"), HOSTILE) | {
        "id": "mine",
        "backends": ["fa3"],
        "modes": ["decode"],
        "where": "page_size>1",
        "kernels": "real",
        "signatures": [{"oracle": "bounds", "message": "row"}],
        "case": CASE,
    }
    (cli.folder / "known.yaml").write_text(json.dumps({"format": 1, "issues": [issue]}))
    done = raw(cli, "export", "mine", "--as", "issue", "--known", "known.yaml")
    assert is_inert(done.stdout), done.stderr
    assert mentions(done.stdout.decode()) == []


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(["@a", "@b/c", "`", "``", "\\", " ", "x", "\n", "&#64;d", "\x1b"])))
def test_no_quoting_lets_a_mention_or_a_control_through(pieces):
    for quote in (code, code_block, prose):
        quoted = quote("".join(pieces))
        assert (mentions(f"x\n\n{quoted}"), "\x1b" in quoted) == ([], False)


@pytest.mark.parametrize("start", ["=", " +", "\t@", "\r-", "\u00a0="])
def test_csv_cells_are_inert(cli, start):
    results = shutil.copytree(RUN, cli.folder / "out") / "results.jsonl"
    first = json.loads(results.read_text().splitlines()[0])
    results.write_text(json.dumps(first | {"message": start + HOSTILE}) + "\n")
    written = raw(cli, "report", "out", "--format", "csv").stdout
    (row,) = csv.DictReader(written.decode().split("\r\n"))
    assert (row["message"][0], is_inert(row["message"].encode())) == ("'", True)


def test_a_terminal_keeps_specdiffs_own_colours(cli):
    ours, theirs = pty.openpty()
    raw(cli, "report", RUN, stdout=theirs, TERM="xterm", NO_COLOR="")
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert (b"\x1b[" in shown, b"\\x1b" in shown) == (True, False)
