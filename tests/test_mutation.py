import ast
import json
import subprocess

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.changes import changed_lines
from specdiff.harness.studies.culprits import culprits
from specdiff.harness.studies.mutation.mutants import all_applied, apart, functions_in, mutants_of
from specdiff.harness.workers.messages import Job

SOURCE = """\
class Backend:
    def plan(self, lengths, page):
        assert len(lengths) > 0, f"{page + 1}"
        self.pages.copy_(
            ("é", (lengths + page - 1) // page)
        )
        self.table[:page] = max(lengths) > page
"""


def mutants():
    return [m for name, function in functions_in(SOURCE) for m in mutants_of(name, function)]


def test_the_kinds_of_mutant():
    made = {(m.kind, m.replacement) for m in mutants()}
    assert made >= {
        ("dropped copy", "pass"),
        ("rounding", "((lengths + page - 1) - page + 1) // page"),
        ("off by one", "page - 1"),
        ("off by one", "max(lengths) >= page"),
        ("swapped operand", "lengths - page"),
        ("swapped operand", "min(lengths)"),
    }
    assert "rebound buffer" in {kind for kind, _ in made}
    assert 3 not in {m.node.lineno for m in mutants()}, "asserts are left alone"


def test_each_mutant_is_other_python_with_the_same_line_numbers():
    texts = [mutant.applied_to(SOURCE) for mutant in mutants()]
    trees = {ast.dump(ast.parse(text)) for text in (SOURCE, *texts)}
    assert len(trees) == len(texts) + 1
    assert {text.count("\n") for text in texts} == {SOURCE.count("\n")}


def test_mutants_that_share_no_line_are_applied_together():
    groups = apart([("file", mutant) for mutant in mutants()])
    assert len(groups) < len(mutants())
    assert sum(map(len, groups)) == len(mutants())
    for group in groups:
        text = all_applied(group, {"file": SOURCE})["file"]
        assert ast.parse(text)
        assert all(mutant.replacement in text for _, mutant in group)


def test_changed_lines(tmp_path):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    file = tmp_path / "backend.py"
    file.write_text("a\nb\nc\nd\ne\nf\n")
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    assert changed_lines(file, "HEAD") == set()
    file.write_text("a\nB\nnew\nc\nd\nf\n")
    assert changed_lines(file, "HEAD") == {2, 3, 5}
    (tmp_path / "new.py").write_text("a\nb")
    assert changed_lines(tmp_path / "new.py", "HEAD") == {1, 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("forward_extnd", "did you mean forward_extend"),
        ("--file absent.py", "no Python file"),
        ("--backend flash_attn", "add --file"),
        ("--mutants 0", "above 0"),
        ("--changed HEAD", "check --changed"),
    ],
)
def test_bad_input(cli, arguments, message):
    done = cli("mutate", *arguments.split())
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr


@pytest.mark.slow
def test_a_weak_search_leaves_survivors_and_names_them(cli):
    narrow = ["--mode", "draft_decode", "--cases", 3, "-n", 1, "--out", "out"]
    narrow += ["--where", "topk=1,execution=eager,local=0,kv_dtype=auto,seq_len<50,overshoot=0"]
    done = cli("mutate", "init_forward_metadata", *narrow)
    stored = json.loads((cli.folder / "out" / "mutants.json").read_text())
    survivors = [mutant for mutant in stored["mutants"] if not mutant["caught_by"]]
    assert 0 < len(survivors) < len(stored["mutants"])
    assert (done.returncode, done.stdout.count("SURVIVED")) == (1, len(survivors))
    (coverage,) = stored["coverage"]
    assert 0 < coverage["taken"] < coverage["branches"]
    assert "FlashAttentionBackend.forward_extend" in coverage["never_called"]
    assert cli("mutate", *narrow).returncode == 2, "stored mutants are not overwritten"


def test_a_failure_of_several_mutants_is_traced_to_those_that_cause_it():
    source = "def f(a):\n" + "".join(f"    a[{n}] = {n}\n" for n in range(5))
    placed = [("file", m) for name, f in functions_in(source) for m in mutants_of(name, f)]
    jobs = [Job("fa3", Case(Mode.DECODE, (Request(n),))) for n in range(1, 5)]
    breaking = {jobs[1]: "a[1] = 1", jobs[2]: "a[4] = 4"}

    def first_failure(sources, jobs):
        failing = (
            n for n, job in enumerate(jobs, 1) if breaking.get(job, "") not in sources["file"]
        )
        return next(((n, jobs[n - 1]) for n in failing), (len(jobs), None))

    caught = culprits(placed, jobs, lambda own: all_applied(own, {"file": source}), first_failure)
    assert {job: mutant.original for (_, mutant), job in caught} == breaking
