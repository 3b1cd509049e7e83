"""A real `sglang.Engine` with EAGLE, against plain torch. Nothing of specdiff's runs inside it."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys

import pytest

from specdiff.ci.register import register_cuda_ci, run_file

register_cuda_ci(est_time=371, stage="nightly", runner_config="1-gpu-large")

NEW_TOKENS = 48


@pytest.fixture(scope="module")
def model(specdiff):
    if not specdiff.select("fa3", "loop").lane.real:
        pytest.skip("it needs the real kernels")
    if specdiff.engine.sources:
        pytest.skip("patches do not reach an engine's own processes")
    from specdiff.reference.tiny_llama import TinyLlama

    return TinyLlama(seed=0)


def generate(specdiff, folder, flags, prompts):
    order, replies, log = folder / "order.json", folder / "replies.json", folder / "log"
    order.write_text(json.dumps({"flags": flags, "prompts": prompts, "tokens": NEW_TOKENS}))
    path = [str(specdiff.engine.sglang.root), *filter(None, [os.environ.get("PYTHONPATH")])]
    with log.open("w") as output:
        # A dying engine kills its parent's process group.
        engine = subprocess.Popen(
            [sys.executable, "-m", "specdiff.harness.sglang_adapter.real_engine", order, replies],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            engine.wait(specdiff.engine.target.timeout)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(engine.pid, signal.SIGKILL)
    assert replies.exists(), f"the engine gave no answer:\n{log.read_text()[-4000:]}"
    return json.loads(replies.read_text())


@pytest.mark.parametrize("overlap", [False, True], ids=["at-once", "late"])
@pytest.mark.parametrize(("topk", "page_size"), [(1, 1), (4, 2)], ids=["chain", "paged-tree"])
def test_greedy_output(specdiff, model, tmp_path, overlap, topk, page_size):
    model.save(tmp_path / "target", tmp_path / "draft")
    tokens = random.Random(0).choices(range(128), k=80)
    prompts = [tokens[:1], tokens[:7], tokens[:40], tokens[40:], tokens[9:26]]
    flags = {
        "model_path": str(tmp_path / "target"),
        "speculative_draft_model_path": str(tmp_path / "draft"),
        "skip_tokenizer_init": True,
        "grammar_backend": "none",
        "sampling_backend": "pytorch",
        "attention_backend": "fa3",
        "page_size": page_size,
        "max_total_tokens": 4096,
        "mem_fraction_static": 0.5,
        "max_running_requests": 4,
        "cuda_graph_bs_decode": [1, 4],
        "disable_prefill_cuda_graph": True,
        "disable_overlap_schedule": not overlap,
        "speculative_algorithm": "EAGLE",
        "speculative_eagle_topk": topk,
        "speculative_num_steps": 4,
        "speculative_num_draft_tokens": 5 if topk == 1 else 8,
    }
    replies = generate(specdiff, tmp_path, flags, prompts)

    for prompt, reply in zip(prompts, replies, strict=True):
        assert len(reply["tokens"]) == NEW_TOKENS
        assert model.departures(prompt, reply["tokens"]) == []
    tokens_a_step = len(prompts) * (NEW_TOKENS - 1) / sum(reply["steps"] for reply in replies)
    assert 1.2 < tokens_a_step < 4.7, "drafts must be both accepted and rejected"


if __name__ == "__main__":
    sys.exit(run_file(__file__))
