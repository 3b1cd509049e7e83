"""A real `sglang.Engine` with EAGLE, against plain torch. Nothing of specdiff's runs inside it."""

import random
import sys

import pytest

from specdiff.ci.register import register_cuda_ci, run_file
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.studies.witness.servers import Order, Servers
from specdiff.harness.studies.witness.staging import as_arguments
from specdiff.harness.workers.trees import Tree

register_cuda_ci(est_time=371, stage="nightly", runner_config="1-gpu-large")

NEW_TOKENS = 48


@pytest.fixture(scope="module")
def model(specdiff):
    if not specdiff.select("fa3", "loop").lane.real:
        not_applicable("it needs the real kernels")
    from specdiff.reference.tiny_llama import TinyLlama

    return TinyLlama(seed=0)


def generate(engine, folder, flags, prompts):
    sampling = {"temperature": 0, "max_new_tokens": NEW_TOKENS, "ignore_eos": True}
    requests = [{"input_ids": prompt, "sampling_params": sampling} for prompt in prompts]
    tree = Tree("own", engine.sglang.root, engine.sources)
    servers = Servers(engine.cache.folder, engine.target.timeout)
    served = servers.serve(tree, Order(as_arguments(flags), [requests]), folder / "server")
    assert served.replies, (
        f"the engine gave no answer:\n{(folder / 'server.log').read_text()[-4000:]}"
    )
    return served.replies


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
        "cuda_graph_bs_decode": 4,
        "disable_prefill_cuda_graph": True,
        "disable_overlap_schedule": not overlap,
        "speculative_algorithm": "EAGLE",
        "speculative_eagle_topk": topk,
        "speculative_num_steps": 4,
        "speculative_num_draft_tokens": 5 if topk == 1 else 8,
    }
    replies = generate(specdiff.engine, tmp_path, flags, prompts)

    for prompt, reply in zip(prompts, replies, strict=True):
        assert len(reply["tokens"]) == NEW_TOKENS
        assert model.departures(prompt, reply["tokens"]) == []
    tokens_a_step = len(prompts) * (NEW_TOKENS - 1) / sum(reply["steps"] for reply in replies)
    assert 1.2 < tokens_a_step < 4.7, "drafts must be both accepted and rejected"


if __name__ == "__main__":
    sys.exit(run_file(__file__))
