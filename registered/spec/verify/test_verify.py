"""Target verify: a node sees the prefix and its ancestors."""

import pytest

pytestmark = pytest.mark.parametrize("execution", ["eager", "graph"])


@pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
def test_chain(specdiff, backend, execution):
    specdiff.search(backend, "target_verify", where=f"topk=1,execution={execution}", cases=10)


@pytest.mark.parametrize("backend", ["fa3", "fa4"])
@pytest.mark.parametrize("pages", ["page_size=1", "page_size>1"])
def test_tree(specdiff, backend, pages, execution):
    where = f"topk>1,{pages},execution={execution}"
    specdiff.search(backend, "target_verify", where=where, cases=10)
