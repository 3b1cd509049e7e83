"""Writes a history as a test that serves a tiny model on `sglang.Engine`, and tries it."""

import re
import shlex
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from specdiff.cases.features.asks import likeliest_token
from specdiff.ci.gpu_classes import Architecture, class_with
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.export.templates import render
from specdiff.harness.studies.export.titles import as_docstring, class_name_of
from specdiff.harness.studies.subjects import Subject, trees_of
from specdiff.harness.studies.witness.servers import Servers
from specdiff.harness.studies.witness.staging import (
    NEW_TOKENS,
    Staging,
    Unstaged,
    longest_prompt,
    stage,
)
from specdiff.harness.studies.witness.trial import DRAFT_NOISE


def staging_for(subject: Subject) -> Staging | None:
    """None unless a server's output could show the bug."""
    issue = subject.issue
    harmless = issue and issue.effect in ("lost acceptance", "none known")
    if subject.case.is_history and not (harmless or subject.fixed):
        with suppress(Unstaged):
            staging = stage(subject.backend, subject.case)
            return None if "part_of" in staging.target else staging  # It writes one config.
    return None


def write_engine_test(
    subject: Subject, staging: Staging, architecture: Architecture, title: str
) -> str:
    setting, draft = staging.setting, staging.draft
    cap = staging.target.get("attn_logit_softcapping")
    other = {"DRAFT": draft} if draft and draft != staging.target else {}
    return render(
        "engine_test.py.jinja",
        title=as_docstring(title),
        name=class_name_of(subject),
        runner_config=class_with(architecture, 1).runner_config,
        arguments=re.split(" (?=--)", shlex.join(staging.arguments(Path("MODELS")))),
        configs={"TARGET": staging.target, **other},
        dtype=setting.dtype,
        # A cap matters only to scores that pass it.
        gains={"o_proj": 2.0, "down_proj": 0.5} | ({"q_proj": 2.0 * cap} if cap else {}),
        eagle=bool(draft) and setting.algorithm == "eagle",
        has_draft=bool(draft),
        noise=DRAFT_NOISE,
        longest=longest_prompt(setting),
        sampling={
            **likeliest_token(setting.asks),
            "max_new_tokens": NEW_TOKENS,
            "ignore_eos": True,
        },
        hidden_states="hidden_states" in setting.asks,
    )


def tells_bug_from_fix(engine: Engine, subject: Subject, text: str) -> bool:
    """Whether the test fails on real kernels, and passes there without the bug."""
    own, fixed = trees_of(engine, subject)
    if not (engine.cache and fixed):
        return False
    engine.cache.open()
    servers = Servers(engine.cache.folder, engine.target.timeout)
    with tempfile.TemporaryDirectory() as folder, closing(servers):
        (test := Path(folder, "test_exported.py")).write_text(text, "utf-8")
        log = test.with_suffix(".log")
        return bool(servers.run(own, [test], log)) and servers.run(fixed, [test], log) == 0
