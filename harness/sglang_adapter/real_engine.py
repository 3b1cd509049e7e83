"""A program: starts `sglang.Engine`, generates, and stores the replies.

Its arguments are a JSON file of the server's arguments and the requests, and a file for the
replies. It must lead its process group, which it kills when its standard input closes.
"""

import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

Request = dict[str, Any]


def main(order: Path, replies: Path) -> None:
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    # Imported late, since each of the engine's own processes imports this module again.
    from sglang.srt.entrypoints.engine import Engine
    from sglang.srt.server_args import prepare_server_args

    asked = json.loads(order.read_text())
    stalled = {"run_scheduler_process_func": staticmethod(_schedule_with_stalls)}
    kind = type("Engine", (Engine,), stalled if asked["stalls"] else {})
    engine = kind(server_args=prepare_server_args(asked["arguments"]))
    kept: list[dict[str, Any]] = []
    for turn in asked["turns"]:
        requests = list(map(continued, turn, kept)) if kept else turn
        answers = engine.generate(**{key: [one[key] for one in requests] for key in requests[0]})
        kept += map(reply_to, requests, answers)
    replies.with_suffix(".partial").write_text(json.dumps(kept))
    replies.with_suffix(".partial").rename(replies)
    os.killpg(os.getpid(), signal.SIGKILL)


def continued(request: Request, earlier: dict[str, Any]) -> Request:
    """A later turn starts with the whole text of an earlier request, which the cache may hold."""
    return request | {"input_ids": earlier["prompt"] + earlier["tokens"] + request["input_ids"]}


def reply_to(request: Request, answer: dict[str, Any]) -> dict[str, Any]:
    about, states = answer["meta_info"], None
    if request.get("return_hidden_states"):
        # A prefill's entry has a row for each of its tokens. Only the last gave a token.
        entries = about.get("hidden_states") or []
        states = [one[-1] if isinstance(one[0], list) else one for one in entries if one]
    logprobs = about.get("output_token_ids_logprobs") or []
    return {
        "logprobs": [[entry[0] for entry in row] for row in logprobs],
        "prompt": request["input_ids"],
        "tokens": list(answer["output_ids"]),
        "steps": about.get("spec_verify_ct", 0),
        "hidden_states": states,
    }


def _schedule_with_stalls(*args: object, **kwargs: object) -> None:
    from sglang.srt.managers.scheduler import run_scheduler_process

    from specdiff.harness.device.stalls import stalling

    with stalling(0):
        run_scheduler_process(*args, **kwargs)


def _end_with_the_caller() -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
