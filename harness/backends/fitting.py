"""Fits a backend's record to the SGLang under test."""

from dataclasses import replace

from specdiff.cases.algorithms.uno import UNO
from specdiff.harness.backends import markers
from specdiff.harness.backends.record import SGLANG_DRIVER, Backend, Refusal, When
from specdiff.harness.environment.releases import Release, release_of
from specdiff.harness.environment.sglang_source import SGLangSource
from specdiff.reference.modes import Mode

OWN_LIMITS = (
    When("algorithm!=eagle", unless=markers.RAGGED_VERIFY).refuse(
        "on an SGLang this old, specdiff drives only EAGLE"
    ),
    When("block_draft=1,bidirectional=1,window>0", unless=markers.DRAFT_WINDOWS_BOTH_WAYS).refuse(
        "before SGLang 1.0.1, a draft's window layers are causal"
        " (_get_dflash_layer_attention_params)"
    ),
)
_LOOP = (Mode.LOOP,)
_OF_SERVERS = (
    *(
        When(f"algorithm=uno,{ask}=1", _LOOP).refuse(
            f"UNO rejects a request with {ask} (validate_uno_request)"
        )
        for ask in UNO.rejected_asks
    ),
    When("block_draft=1,hidden_states=1,overlap=1", _LOOP).refuse(
        "under overlap, a block draft returns no hidden states (validate_dflash_request)"
    ),
    When("algorithm=dspark,compact=1,dp_attention=1,execution=graph", _LOOP).refuse(
        "DSPARK has no graph for a compact verify under DP attention (DSparkWorkerV2.__init__)"
    ),
    When("algorithm=dflash,compact=1,state=mamba2", _LOOP).refuse(
        "DFLASH takes no compact verify on Mamba2 (DFlashWorkerV2.init_attention_backends)"
    ),
    When("deterministic=1,state!=none,prefill_chunk>0,prefill_chunk<64", _LOOP).refuse(
        "a deterministic hybrid cuts its prefills at 64 tokens (check_truncation_align_fits_chunk)"
    ),
    When("full_prefill_graph=1,state=kda", _LOOP).refuse(
        "a hybrid with MLA has no full prefill graph (PrefillCudaGraphRunner.__init__)"
    ),
)
_OF_EVERY_BACKEND = (
    *OWN_LIMITS,
    *_OF_SERVERS,
    When("state=gdn,compact=1").refuse(
        "GDN takes no compact verify (_validate_gdn_target_verify_layout)"
    ),
    When("topk>0", (Mode.MIXED,), unless=markers.MIXES_WITH_SPECULATION).refuse(
        "SGLang turns mixed batches off under speculation (_handle_eagle_family)"
    ),
    When("bidirectional_decoder=1", (Mode.DLLM_EXTEND,), unless=markers.DIFFUSION_DECODERS).refuse(
        "SGLang has no diffusion model with DECODER_BIDIRECTIONAL layers"
    ),
)


def untested_on(release: Release) -> list[Refusal]:
    """Those without a mode also steer the generator."""
    on = f"on SGLang {release.version} or older, specdiff"
    return [
        *(When(where).refuse(f"{on} tests no case with {where}") for where in release.untested),
        *(
            When(where, _LOOP).refuse(f"{on} plays no history with {where}")
            for where in release.untested_histories
        ),
    ]


def fitted(backend: Backend, sglang: SGLangSource | None) -> Backend:
    """The record with this SGLang's absent modes set, and the refusals that hold in it."""
    if sglang is None or backend.driver != SGLANG_DRIVER:
        return backend
    backend = replace(backend, absent_modes=sglang.absent_modes())
    if backend.phases:
        prefill, decode = backend.phases
        phases = fitted(prefill, sglang), fitted(decode, sglang)
        return replace(backend, phases=phases)
    refusals = (*backend.refusals, *untested_on(release_of(sglang.root)), *_OF_EVERY_BACKEND)
    holding = (r for r in refusals if not (r.unless and r.unless.found_in(sglang.root)))
    return replace(backend, refusals=tuple(holding))
