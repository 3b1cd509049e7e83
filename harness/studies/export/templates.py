"""Fills the templates beside this file."""

import jinja2

from specdiff.cases.markdown import code, code_block, prose


def render(name: str, /, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(code=code, code_block=code_block, prose=prose)
    return environment.get_template(name).render(values)
