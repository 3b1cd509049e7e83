"""The report for other programs: JUnit XML and CSV."""

import csv
from typing import TextIO
from xml.etree import ElementTree

from specdiff.cases.features import FIELDS
from specdiff.cases.markdown import printable
from specdiff.reports.report import PROBLEMS, Report
from specdiff.reports.tally import NOT_TESTED
from specdiff.reports.terminal import verbatim

_COLUMNS = (
    *("case_id", "backend", "mode", "kernels", "verdict", "oracle", "cause", "message"),
    *("known_issue", "headroom", "seconds"),
)
_LAST_COLUMNS = ("confirmed", "fixed")
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_csv(report: Report, file: TextIO) -> None:
    """Writes a row for each result, streaming them."""
    writer = csv.writer(verbatim(file))
    writer.writerow(["run", "architecture", *_COLUMNS, *FIELDS, *_LAST_COLUMNS])
    for folder, run in report.runs.items():
        for result in folder.results():
            cells: list[object] = [str(folder.path), run.architecture]
            cells += [getattr(result, name) for name in _COLUMNS]
            cells += map(result.features.get, FIELDS)
            cells += [getattr(result, name) for name in _LAST_COLUMNS]
            writer.writerow(map(_as_text, cells))


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    is_formula = any(t.startswith(_STARTS_A_FORMULA) for t in (cell.lstrip(" "), cell.lstrip()))
    return f"'{text}" if is_formula else text


def write_junit(report: Report, file: TextIO) -> None:
    """Writes a test for each cell of the coverage matrix, each revert and each failed test."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="specdiff")

    def add(group: str, name: str, outcome: str, message: str, detail: str = "") -> None:
        names = {"classname": printable(f"specdiff.{group}"), "name": printable(name)}
        test = ElementTree.SubElement(suite, "testcase", names)
        if outcome:
            element = ElementTree.SubElement(test, outcome, message=printable(message))
            element.text = printable(detail)

    problems = report.frame[report.frame["verdict"].isin(PROBLEMS)]
    examples = problems.groupby(["lane", "mode", "backend"]).first().to_dict("index")
    gaps = {(lane, gap.mode, gap.backend) for lane, gap in report.gaps}
    for cell, counts in report.counts.items():
        lane, mode, backend = cell
        if cell in gaps and cell not in examples:
            continue
        outcome, detail = "" if counts["pass"] or counts["known"] else "skipped", ""
        if example := examples.get(cell):
            outcome = "failure" if counts["fail"] or counts["crash"] else "error"
            cause = example["cause"]
            alike = [f for f in report.failures if f.lane == lane and f.result.cause == cause]
            # One bug has one shrunk case, which may be another backend's.
            shown = [f for f in alike if f.result.backend == backend] or alike
            replays = "".join(f"\nreplay: {failure.replay}" for failure in shown)
            detail = f"case {example['case_id']}: {example['message']}{replays}"
        summary = ", ".join(f"{n} {verdict}" for verdict, n in counts.items() if n)
        add(f"{lane.replace(' ', '.')}.{backend}", mode, outcome, summary, detail)
    for what, why in report.untested:
        add("untested", what, "skipped", f"{NOT_TESTED}: {why}")
    for check in report.reverts:
        outcome = {"fail": "failure", "unsupported": "skipped"}.get(check.verdict, "")
        add(f"{check.kernels}.reverts", check.name, outcome, check.message)
    for test, message in report.failed_tests:
        add("registered", test, "failure", "failed", message)

    suite.set("tests", str(len(suite)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    print('<?xml version="1.0" encoding="utf-8"?>', file=file)
    print(ElementTree.tostring(root, "unicode"), file=file)
