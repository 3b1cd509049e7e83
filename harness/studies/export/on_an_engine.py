"""Writes a history as a test that serves a tiny model on `sglang.Engine`, and tries it."""

import re
import shlex
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from specdiff.cases.models.records import TARGETS
from specdiff.ci.gpu_classes import Architecture, class_with
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.export.templates import render
from specdiff.harness.studies.export.titles import as_docstring, class_name_of
from specdiff.harness.studies.subjects import Subject, trees_of
from specdiff.harness.studies.witness.servers import Servers
from specdiff.harness.studies.witness.staging import (
    Staging,
    Unstaged,
    longest_prompt,
    sampling_params,
    stage,
)

# A draft errs this much on purpose, so that later branches of a tree are accepted too.
DRAFT_NOISE = 0.15


def staging_for(subject: Subject) -> Staging | None:
    """None unless a server's output could show the bug."""
    issue = subject.issue
    harmless = issue and issue.effect in ("lost acceptance", "none known")
    if subject.case.is_history and not (harmless or subject.fixed):
        with suppress(Unstaged):
            staging = stage(subject.backend, subject.case)
            return staging if _can_be_written(staging) else None
    return None


def _can_be_written(staging: Staging) -> bool:
    """The test builds its models with `transformers`, from one flat config each."""
    drafts = staging.pair.draft in ("ngram", "standalone", "llama_eagle")
    target = TARGETS[staging.pair.model]
    flat = target.transformers is None and target.tensors.names is not None
    return drafts and flat and staging.setting.algorithm != "uno"


def write_engine_test(
    subject: Subject, staging: Staging, architecture: Architecture, title: str
) -> str:
    setting, eagle = staging.setting, staging.pair.draft == "llama_eagle"
    draft = staging.draft if not (eagle or staging.drafts_itself) else None
    cap = staging.target.get("attn_logit_softcapping")
    # A standalone draft is a noisy copy of the target, unless it could not have such layers.
    other = {"DRAFT": draft} if draft and (setting.recurrent or setting.mla) else {}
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
        eagle=eagle,
        has_draft=bool(draft),
        variables=staging.variables,
        files={path: content for path, content in staging.files().items() if "/" not in path},
        noise=DRAFT_NOISE,
        longest=longest_prompt(setting),
        sampling=sampling_params(setting),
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
