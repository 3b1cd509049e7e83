"""Asks the SGLang under test what a launch command would serve."""

import re
from collections.abc import Sequence

from specdiff.cases.errors import UsageError
from specdiff.cases.serving.records import Answer, Question, Rejected, Served
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, OLDER_RELEASE, find_sglang
from specdiff.harness.lane import Lane
from specdiff.harness.search.asking import ask
from specdiff.reports.options import Target

# With these, SGLang would import or fetch whatever the pasted text names.
_LOADING_CODE = ("EXTERNAL", "PLUGIN", "PLATFORM", "MODELSCOPE", "PATCH")
_LACKS_A_FLAG = re.compile("was removed|ambiguous option|unrecognized arguments|invalid choice")


def resolve_all(
    questions: Sequence[Question], target: Target, architecture: Architecture
) -> list[Answer]:
    """One process answers all, since importing SGLang's models takes most of the time."""
    for question in questions:
        _require_trust(question)
    sglang = find_sglang(target.sglang)
    if "def mambaish_config(" not in sglang.text("configs/hybrid_arch.py"):
        raise UsageError(
            f"SGLang {sglang.version} is too old to be asked about a deployment or a model;"
            f" try --sglang {OLDER_RELEASE}, or state the layers with --where"
        )
    lane = Lane("emulated", architecture)
    answers = ask("resolver", sglang.root, target, lane, list[Answer], questions)
    return [_with_a_way_out(answer, sglang.version) for answer in answers]


def _with_a_way_out(answer: Answer, version: str) -> Answer:
    """A command with a flag that this SGLang lacks may be another release's."""
    if isinstance(answer, Served) or not _LACKS_A_FLAG.search(answer.reason):
        return answer
    other = DEFAULT_RELEASE if version == OLDER_RELEASE else OLDER_RELEASE
    return Rejected(
        f"{answer.reason.rstrip('.')}; if your server is not on {version}, name its release,"
        f" as with --sglang {other}"
    )


def _require_trust(question: Question) -> None:
    for name in () if question.trust_remote_code else question.launch.variables:
        if any(word in name for word in _LOADING_CODE) and "DISPATCH" not in name:
            raise UsageError(
                f"{name} makes SGLang load code from elsewhere; leave it out, or pass"
                " --trust-remote-code to specdiff itself"
            )
