import json
import time

import numpy
import pytest

from specdiff.cases import Case, Mode, Request, UsageError
from specdiff.cases.files import MAX_FILE_BYTES, load_case
from specdiff.cases.known import load_known_issues
from specdiff.cases.patches import load_patches
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Target

CASE = json.dumps({"format": 1, "case": {"mode": "decode", "requests": [{"prefix": 3}]}}, indent=1)
PATCH = (
    "patches:\n  - target: a.b\n    edits:\n      - match: |\n          x = 1\n          y = 2\n"
)
LEDGER = """\
format: 1
issues:
  - id: mine
    title: Mine.
    since: 0.5.13
    fixed_in: 0.5.20
    backends: [fa3]
    modes: [decode]
    where: page_size>1
    signatures: [{oracle: bounds, message: 'row \\d+'}]
    case: {mode: decode, requests: [{prefix: 3}], page_size: 2}
"""
SWELLING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def load_ledger(path):
    return load_known_issues([path])[-1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("load", "text"), [(load_case, CASE), (load_patches, PATCH), (load_ledger, LEDGER)]
)
def test_files_read_the_same_however_they_were_saved(tmp_path, load, text, encoding):
    (tmp_path / "plain").write_text(text)
    (tmp_path / "saved").write_text(text, encoding=encoding, newline="\r\n")
    assert load(tmp_path / "saved") == load(tmp_path / "plain")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CASE[:-5], "not valid JSON"),
        (CASE.replace('"prefix": 3', '"prefix": 3, "prefix": 4'), "duplicate key prefix"),
        (CASE.replace('"format": 1', '"format": 2'), "upgrade specdiff"),
        (CASE.replace("prefix", "prefx"), "unknown field `prefx`"),
        (CASE.replace("3", '"3"'), "Expected `int`"),
        (CASE.replace("3", "300"), "before context_len"),
        (CASE.replace("3", "10000000000"), "at most 524288 tokens"),
        ("[" * 100_000, "nested too deeply"),
        (" " * (MAX_FILE_BYTES + 1), "over the limit"),
    ],
    ids=lambda value: value[-12:],
)
def test_bad_cases_name_the_cause(tmp_path, text, message):
    (tmp_path / "case.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_case(tmp_path / "case.json")


@pytest.fixture
def issue(tmp_path):
    (tmp_path / "known.yaml").write_text(LEDGER)
    return load_ledger(tmp_path / "known.yaml")


def test_known_needs_both_condition_and_signature(issue):
    case = Case(Mode.DECODE, (Request(9),), page_size=4)
    assert issue.explains("fa3", case, "bounds", "row 3 is long")
    assert not issue.explains("fa4", case, "bounds", "row 3 is long")
    assert not issue.explains("fa3", case.replace(page_size=1), "bounds", "row 3 is long")
    assert not issue.explains("fa3", case.replace(mode=Mode.EXTEND), "bounds", "row 3 is long")
    assert not issue.explains("fa3", case, "writes", "row 3 is long")
    assert not issue.explains("fa3", case, "bounds", "something else")


@pytest.mark.parametrize(
    ("installed", "live"), [("pytest>=8", True), ("pytest<8", False), ("no-such-package", False)]
)
def test_a_kernels_issue_is_live_only_with_its_versions(tmp_path, installed, live):
    (tmp_path / "known.yaml").write_text(f"{LEDGER}    installed: {installed}\n")
    assert load_ledger(tmp_path / "known.yaml").is_live("0.5.17", "hopper", "real") == live


def test_a_signature_can_keep_to_one_mode(tmp_path):
    narrow = LEDGER.replace("[decode]", "[decode, extend]").replace(
        "bounds,", "bounds, mode: decode,"
    )
    (tmp_path / "known.yaml").write_text(narrow)
    issue = load_ledger(tmp_path / "known.yaml")
    assert issue.explains("fa3", issue.case, "bounds", "row 3")
    assert not issue.explains("fa3", issue.case.replace(mode=Mode.EXTEND), "bounds", "row 3")


def test_an_issue_is_live_only_in_its_releases(issue):
    versions = ["0.5.12.post1", "0.5.13", "0.5.19", "0.5.20", "unknown"]
    live = [issue.is_live(version, "hopper", "real") for version in versions]
    assert live == [False, True, True, False, True]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("page_size>1", "page_size>2", "outside its own"),
        ("page_size>1", "pages>1", "unknown field"),
        ("row \\d+", "row (", "unterminated"),
        ("id: mine", "id: xqa-without-draft-mask", "is taken"),
        ("backends: [fa3]", "backends: [fa3", "not valid YAML"),
        ("title: Mine.", "title: Mine.\n    title: Yours.", "duplicate key title"),
        ("row \\d+", "(.*.*)*never$", "over the limit of 1 s"),
        ("format: 1", f"{SWELLING}format: 1", "use fewer aliases"),
        ("title: Mine.", "title: &a [*a]", "recursive aliases"),
        ("title: Mine.", "title: !!bool Mine.", "not valid YAML"),
        pytest.param("row \\d+", "(" * 5000 + ")" * 5000, "recursion depth", id="deep pattern"),
    ],
)
def test_bad_ledgers_name_the_cause(tmp_path, old, new, message):
    (tmp_path / "known.yaml").write_text(LEDGER.replace(old, new))
    with pytest.raises(UsageError, match=message):
        load_ledger(tmp_path / "known.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [" + "1," * 500_000 + "]", "50,000 values"),
        ("- {a: 1}\n" * 400_000, "1 MiB"),
        ("[" * 500 + "]" * 500, "100 levels"),
        ("- " * 200_000 + "a", "100 levels"),
    ],
    ids=["long", "large", "deep", "deep without brackets"],
)
def test_a_large_yaml_file_is_refused_quickly(tmp_path, text, message):
    (path := tmp_path / "large.yaml").write_text(text)
    started = time.process_time()
    with pytest.raises(UsageError, match=f"over the limit of {message}"):
        load_patches(path)
    assert time.process_time() - started < 2


def test_a_misspelt_backend_in_a_ledger_is_refused_and_another_machines_is_not(tmp_path):
    target = Target(device="cpu", ledgers=(str(path := tmp_path / "known.yaml"),))
    path.write_text(LEDGER.replace("[fa3]", "[fa33]"))
    with pytest.raises(UsageError, match=r"'fa33' \(did you mean fa3"):
        Engine(target)
    path.write_text(LEDGER.replace("[fa3]", "[in_house, torch_native]"))
    assert Engine(target).notices == ["known issue mine names in_house, which is no backend here"]


def test_joined_patch_files_lose_no_patch(tmp_path):
    (path := tmp_path / "joined.yaml").write_text(PATCH + PATCH)
    with pytest.raises(UsageError, match="duplicate key patches"):
        load_patches(path)


def test_modest_aliases_and_merges_still_work(tmp_path, issue):
    text = (
        LEDGER.replace("  - id: mine", "  - &first\n    id: mine") + "  - {<<: *first, id: yours}\n"
    )
    (path := tmp_path / "merged.yaml").write_text(text)
    assert (load_ledger(path).id, load_ledger(path).case) == ("yours", issue.case)


@pytest.mark.parametrize(
    "wrong",
    [
        {"mode": "decod"},
        {"requests": Request(3)},
        {"requests": (3,)},
        {"page_size": "16"},
        {"page_size": 16.0},
        {"topk": True},
        {"sinks": "false"},
        {"dtype": "fp16"},
    ],
    ids=str,
)
def test_a_case_of_wrong_types_names_the_field(wrong):
    with pytest.raises(UsageError, match=f"Case.{next(iter(wrong))} cannot be"):
        Case(**{"mode": Mode.DECODE, "requests": (Request(3),)} | wrong)
    with pytest.raises(UsageError, match=f"Case.{next(iter(wrong))} cannot be"):
        Case(Mode.DECODE, ()).replace(**wrong)
    with pytest.raises(UsageError, match=r"Request\.prefix cannot be"):
        Request("3")


def test_what_can_mean_only_one_thing_is_the_same_case():
    loose = Case("decode", [Request(numpy.int64(3), tree=[])], sinks=1)
    assert loose.id == Case(Mode.DECODE, (Request(3),), sinks=True).id
    assert hash(loose)
