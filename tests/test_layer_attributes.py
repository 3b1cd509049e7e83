"""Whatever a backend can learn from a layer is a feature or a stated limit in docs/backends.md."""

import ast
import re
from pathlib import Path

import pytest

from specdiff.cases.features import FIELDS
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, OLDER_RELEASE, find_sglang

MANUAL = Path(__file__).parents[1] / "docs" / "backends.md"
READERS = (
    *("flashattention_backend", "flashinfer_backend", "flashinfer_mla_backend", "local_attention"),
    *("triton_backend", "trtllm_mha_backend", "trtllm_mla_backend", "base_attn_backend"),
)


def rows():
    """Each name in the manual's table, and what the manual says of it."""
    section = MANUAL.read_text().partition("## Layers")[2].partition("\n## ")[0]
    cells = [line.split("|")[1:3] for line in section.splitlines() if line.startswith("| `")]
    return {name: said for names, said in cells for name in re.findall(r"`(\w+)`", names)}


def declared(source):
    """The attention types, and the attributes of RadixAttention."""
    classes = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}
    types = {n.targets[0].id for n in classes["AttentionType"].body if isinstance(n, ast.Assign)}
    attributes = {
        node.attr
        for node in ast.walk(classes["RadixAttention"])
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    return types, attributes


def read_from_layers(source):
    """Also what a model hangs on a layer, which a backend must ask for with getattr or hasattr."""
    plain = re.findall(r"(?<![\w.])layer\.(\w+)\b(?!\()", source)
    return {*plain, *re.findall(r'(?:getattr|hasattr)\(\s*layer,\s*"(\w+)"', source)}


def undocumented(text):
    types, attributes = declared(text("layers/radix_attention.py"))
    read = set().union(*(read_from_layers(text(f"layers/attention/{n}.py")) for n in READERS))
    assert {"scaling", "logit_cap", "sliding_window_size"} <= read & attributes
    return (types | read) - rows().keys()


@pytest.mark.parametrize("release", [DEFAULT_RELEASE, OLDER_RELEASE])
def test_each_type_and_attribute_is_a_feature_or_a_limit(release):
    assert undocumented(find_sglang(release).text) == set()


@pytest.mark.parametrize("release", [DEFAULT_RELEASE, OLDER_RELEASE])
def test_only_triton_reads_the_temperature(release):
    """So the other backends refuse the feature."""
    text = find_sglang(release).text
    read = {name: read_from_layers(text(f"layers/attention/{name}.py")) for name in READERS}
    assert [name for name in READERS if "xai_temperature_len" in read[name]] == ["triton_backend"]


def test_a_new_type_or_attribute_is_noticed():
    def grown(path):
        source = find_sglang(DEFAULT_RELEASE).text(path)
        source = source.replace('    DECODER = "', '    SIDEWAYS = "sideways"\n    DECODER = "')
        return source.replace("layer.logit_cap,", "layer.logit_cap + layer.tilt,")

    assert undocumented(grown) == {"SIDEWAYS", "tilt"}


def test_a_row_names_its_features_or_states_a_limit():
    for name, said in rows().items():
        features = set(re.findall(r"`(\w+)", said)) & set(FIELDS)
        assert features or said.strip().startswith(("Not tested", "In every case")), name
