"""The family of samplings: one tree or chain, verified many times with different coins."""

from specdiff.cases.case import Case, Request, Rules
from specdiff.cases.generate import draw_tree
from specdiff.cases.steering import Steering
from specdiff.cases.validity import fields_besides
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

MAX_TOPK = 16
_SHAPE = ("algorithm", "topk", "steps", "draft_tokens")


def grid(mode: Mode) -> list[Where]:
    return list(map(Where.parse, ("rejection=1", "rejection=0,topk=1", "topk>1")))


def draw_sampler(deployment: Case, mode: Mode, steer: Steering) -> Case:
    rejection = deployment.topk == 1 and bool(steer.maybe("rejection", percent=70))
    return Case(mode, (), rejection=rejection, **{n: getattr(deployment, n) for n in _SHAPE})


def draw_request(case: Case, steer: Steering) -> Case:
    request = Request(1, tree=draw_tree(case, steer.chooser))
    return case.replace(requests=(request,), seed=steer.chooser.integer(0, 9999))


def settings_rules(case: Case) -> Rules:
    unused = fields_besides(case, {*_SHAPE, "mode", "requests", "rejection", "seed"})
    yield not unused, f"the sampler has no {unused}"
    yield 1 <= case.topk <= MAX_TOPK, f"sampling needs a topk from 1 to {MAX_TOPK}"
