"""Fits a backend's record to the SGLang under test."""

from dataclasses import replace

from specdiff.cases.switches import SWITCHES
from specdiff.cases.traits import ASKS
from specdiff.harness.backends import signs
from specdiff.harness.backends.record import SGLANG_DRIVER, Backend, When
from specdiff.harness.environment.sglang_source import SGLangSource
from specdiff.reference.modes import Mode

_BEYOND_PLAIN_EAGLE = (
    # With no mode, so that the generator steers past them.
    *(
        When(f"{name}=1")
        for name in (*ASKS, "adaptive", "token_map", "prefill_graph", "dp_attention", "mixed_chunk")
    ),
    *(When(f"{name}=1") for name in SWITCHES),
    When("algorithm!=eagle", (Mode.LOOP,)),
    *(
        When(setting, (Mode.LOOP,))
        for setting in ("local=1", "mla=1", "sinks=1", "softcap>0", "kv_dtype!=auto", "rejection=1")
    ),
)
OWN_LIMITS = (
    When("state!=none", unless=signs.ONE_SAMPLING_PIPELINE).refuse(
        "specdiff drives recurrent layers from SGLang 1.0.1 on"
    ),
    *(
        replace(when, unless=signs.ONE_SAMPLING_PIPELINE).refuse(
            "on an SGLang older than 1.0.1, specdiff plays only EAGLE, and only plain histories"
        )
        for when in _BEYOND_PLAIN_EAGLE
    ),
    When("algorithm!=eagle", unless=signs.RAGGED_VERIFY).refuse(
        "on an SGLang this old, specdiff drives only EAGLE"
    ),
    When("block_draft=1,bidirectional=1,window>0", unless=signs.ONE_SAMPLING_PIPELINE).refuse(
        "before SGLang 1.0.1, a draft's window layers are causal"
        " (_get_dflash_layer_attention_params)"
    ),
)
_OF_EVERY_BACKEND = (
    *OWN_LIMITS,
    When("state=gdn,compact=1").refuse(
        "GDN takes no compact verify (_validate_gdn_target_verify_layout)"
    ),
    When("topk>0", (Mode.MIXED,), unless=signs.MIXES_WITH_SPECULATION).refuse(
        "SGLang turns mixed batches off under speculation (_handle_eagle_family)"
    ),
    When("bidirectional_decoder=1", (Mode.DLLM_EXTEND,), unless=signs.DIFFUSION_DECODERS).refuse(
        "SGLang has no diffusion model with DECODER_BIDIRECTIONAL layers"
    ),
)


def fitted(backend: Backend, sglang: SGLangSource | None) -> Backend:
    """The record with this SGLang's absent modes set, and the refusals that hold in it."""
    if sglang is None or backend.driver != SGLANG_DRIVER:
        return backend
    backend = replace(backend, absent_modes=sglang.absent_modes())
    if backend.phases:
        prefill, decode = backend.phases
        phases = fitted(prefill, sglang), fitted(decode, sglang)
        return replace(backend, phases=phases)
    refusals = (*backend.refusals, *_OF_EVERY_BACKEND)
    holding = (r for r in refusals if not (r.unless and r.unless.shows_in(sglang.root)))
    return replace(backend, refusals=tuple(holding))
