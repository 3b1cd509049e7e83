"""The process in which SGLang resolves deployments. It forks for each, since they leave marks."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.cases.serving.records import Answer, Question, Rejected
from specdiff.harness.faults import describe
from specdiff.harness.names import find_module
from specdiff.harness.workers import loading
from specdiff.harness.workers.messages import Setup


def answer_all(setup: Setup, sources: dict[str, str], questions: list[Question]) -> list[Answer]:
    # SGLang reads a few variables as it is imported.
    os.environ.update(set.intersection(*({*q.launch.variables.items()} for q in questions)))
    loading.load_libraries(setup, sources)
    from specdiff.harness.sglang_adapter.resolving.pretended_gpu import pretend

    pretend(setup.lane.architecture)
    # Slow, so once for all questions.
    find_module("specdiff.harness.sglang_adapter.resolving.server")
    find_module("sglang.srt.models.registry")
    return [_in_a_fork(question) for question in questions]


def _in_a_fork(question: Question) -> Answer:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_answer, question).result()


def _answer(question: Question) -> Answer:
    from specdiff.harness.sglang_adapter.resolving.server import resolve

    os.environ.update(question.launch.variables)
    try:
        return resolve(question)
    except UsageError as error:
        return Rejected(str(error))
    except Exception as error:
        return Rejected(f"SGLang cannot start this deployment here: {describe(error)}")


if __name__ == "__main__":
    asked = tuple[Setup, dict[str, str], list[Question]]
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=asked)
    Path(sys.argv[1]).write_bytes(msgspec.json.encode(answer_all(*given)))
    os._exit(0)
