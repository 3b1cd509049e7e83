"""`explore` keeps the cases that reach something new, and a change starts from them."""

import itertools
import json
import runpy
from types import SimpleNamespace

import pytest

from specdiff.cases import Case, Mode, Request, UsageError
from specdiff.cases.corpus import Corpus
from specdiff.cases.files import load_case
from specdiff.harness.search.engine import Engine, Trial
from specdiff.harness.studies.exploring import Exploration, Novelty
from specdiff.harness.workers.messages import Outcome
from specdiff.harness.workers.tracing import tracing
from specdiff.reports.options import Search, Target

CASES = [Case(Mode.DECODE, (Request(length),)) for length in (1, 2, 3)]
MODULE = """\
SIZE = 4
class Pool:
    def take(self, n):
        if n > SIZE:
            n = SIZE
        return n
"""


def trial(file, arcs, events=(), patched=None):
    outcome = Outcome("pass", arcs={str(file): arcs}, events=dict.fromkeys(events, 1))
    return Trial(SimpleNamespace(case=CASES[0]), outcome, {str(file): patched} if patched else {})


def test_only_a_new_branch_or_event_is_new(tmp_path):
    (file := tmp_path / "sglang" / "pool.py").parent.mkdir()
    file.write_text(MODULE)
    novelty, short = Novelty(), [(-3, 4), (4, 6), (6, -3)]
    assert novelty.add(trial(file, [(-1, 1), (1, 2)])) == (set(), False)
    assert novelty.add(trial(file, short)) == ({"pool.py:Pool.take"}, False)
    assert novelty.add(trial(file, short, ["retractions"])) == (set(), True)
    assert novelty.add(trial(file, short, ["retractions"])) == (set(), False)
    moved = [(-4, 5), (5, 7), (7, -4)]
    assert novelty.add(trial(file, moved, patched=f"import os\n{MODULE}")) == (set(), False)
    assert novelty.add(trial(file, [(4, -3)])) == ({"pool.py:Pool.take"}, False)
    assert novelty.add(trial(file, [(4, 5), (5, 6)])) == ({"pool.py:Pool.take"}, False)


def test_a_folder_with_brackets_is_traced(tmp_path):
    (file := tmp_path / "sg[1]" / "pool.py").parent.mkdir()
    file.write_text(MODULE)
    with tracing((f"{file.parent}/*",)) as arcs:
        runpy.run_path(str(file))["Pool"]().take(9)
    assert (4, 5) in arcs[str(file)]


def test_the_changed_functions_take_turns(tmp_path):
    corpus = Corpus(tmp_path)
    for case, name in zip(CASES, ("a.py:f", "a.py:f", "b.py:g"), strict=True):
        corpus.keep("fa3", case, [name])
    found = Corpus(tmp_path).running({"a.py:f", "b.py:g", "c.py:h"})
    assert [entry.functions[0] for entry in found] == ["a.py:f", "b.py:g", "a.py:f"]
    assert {load_case(path).case for path in tmp_path.iterdir()} == set(CASES)


def test_a_corpus_leaves_other_files_alone_and_names_a_damaged_one(tmp_path, capsys):
    (tmp_path / "notes.json").write_text("mine")
    Corpus(tmp_path).keep("fa3", CASES[0], [])
    Corpus(tmp_path).drop("fa3", CASES[0])
    assert [path.name for path in tmp_path.iterdir()] == ["notes.json"]
    (tmp_path / "x.case.json").write_text("{")
    assert Corpus(tmp_path).entries == []
    assert "x.case.json is not valid JSON" in capsys.readouterr().err
    with pytest.raises(UsageError, match="is no folder"):
        Corpus(tmp_path / "typo")


def test_a_seed_and_a_corpus_give_the_same_cases(tmp_path):
    def drawn(seed):
        search = Search(modes=(Mode.DECODE,), seed=seed)
        return list(itertools.islice(Exploration(engine, search, Corpus(tmp_path)).new_jobs(), 20))

    def with_sinks(jobs):
        return sum(job.case.sinks for job in jobs)

    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        alone = drawn(1)
        Corpus(tmp_path).keep("fa3", CASES[0].replace(sinks=True), [])
        assert (near := drawn(1)) == drawn(1) != drawn(2)
        assert with_sinks(near) > with_sinks(alone) + 4


@pytest.mark.slow
def test_explore_keeps_what_is_new_and_drops_the_rest(cli):
    (folder := cli.folder / "corpus").mkdir()
    for seed in range(3):
        Corpus(folder).keep("fa3", CASES[2].replace(seed=seed), [])
        Corpus(folder).keep("fa3", CASES[1].replace(seed=seed), ["a.py:f"], "real hopper")
    narrow = ("--backend", "fa3", "--mode", "decode", "--where", "seq_len<40,kv_dtype=auto")
    done = cli("explore", "corpus", *narrow, "--cases", 20, "-n", 1, "--out", "out")
    assert done.returncode == 0, done.stdout
    assert len(cli.results()) == 26
    entries = Corpus(folder).entries
    assert sum(entry.case.replace(seed=0) == CASES[2] for entry in entries) < 3
    assert len(Corpus(folder).running(["a.py:f"])) == 3
    assert 6 < len(entries) < 26
    name = "srt/layers/attention/flashattention_backend.py:FlashAttentionBackend.forward_decode"
    assert len(Corpus(folder).running([name])) > 1
    assert json.loads((cli.folder / "out" / "run.json").read_text()).get("unfinished") is not True
