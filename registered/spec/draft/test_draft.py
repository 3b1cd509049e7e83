"""The draft model's passes: multi-step decode, and the extend that follows a verify."""

import pytest

pytestmark = pytest.mark.parametrize("execution", ["eager", "graph"])


@pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
def test_chain_decode(specdiff, backend, execution):
    specdiff.search(backend, "draft_decode", where=f"topk=1,execution={execution}", cases=8)


@pytest.mark.parametrize("backend", ["fa3", "fa4"])
@pytest.mark.parametrize("pages", ["page_size=1", "page_size>1"])
def test_tree_decode(specdiff, backend, pages, execution):
    where = f"topk>1,{pages},execution={execution}"
    specdiff.search(backend, "draft_decode", where=where, cases=8)


@pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
def test_extend(specdiff, backend, execution):
    specdiff.search(backend, "draft_extend_v2", where=f"execution={execution}", cases=8)
