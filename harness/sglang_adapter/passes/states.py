"""A single pass's recurrent layers: their pool, their backend, and the commit after a verify."""

from typing import Any

import torch
from sglang.srt.mem_cache import memory_pool
from torch import Tensor

from specdiff.harness.faults import Stub
from specdiff.harness.hooks import replace, setting
from specdiff.harness.names import Name, call
from specdiff.harness.observation import STATE_POISON, States
from specdiff.harness.placement import PlacedBatch
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.passes import decode_ring
from specdiff.harness.sglang_adapter.recurrent import (
    Recurrent,
    hybrid_config,
    store_windows,
    windows_in,
)
from specdiff.harness.state_workload import StateWorkload
from specdiff.reference.recurrences import Inputs, Shape

_LINEAR = "sglang.srt.layers.attention.linear"
_HYBRID = "sglang.srt.layers.attention.hybrid_linear_attn_backend"
_BACKENDS = {
    "gdn": Name(f"{_LINEAR}.gdn_backend:GDNAttnBackend"),
    "mamba2": Name(f"{_HYBRID}:Mamba2AttnBackend"),
    "kda": Name(f"{_LINEAR}.kda_backend:KDAAttnBackend"),
}
_CONFIGS = {
    "gdn": Name("sglang.srt.configs.qwen3_next:Qwen3NextConfig"),
    "mamba2": Name("sglang.srt.configs.nemotron_h:NemotronHConfig"),
    "kda": Name("sglang.srt.configs.kimi_linear:KimiLinearConfig"),
}
_BOTH = Name(f"{_HYBRID}:HybridLinearAttnBackend")
_KERNELS, _KERNEL = (Name(f"{_LINEAR}.utils:LinearAttn{n}") for n in ("Backends", "KernelBackend"))


def _on_triton() -> Any:
    return _KERNELS(*[_KERNEL.get().TRITON] * 3)


_ON_TRITON = replace(f"{_LINEAR}.utils:bound_linear_attn_backends", _on_triton, everywhere=True)
_PACKED = {
    kind: Name(f"{_LINEAR}.{kind}_backend:{kind.upper()}KernelDispatcher.supports_packed_decode")
    for kind in ("gdn", "kda")
}
_START_MAMBA2 = Name(
    "sglang.kernels.ops.mamba.triton_ops.ssu_dispatch"
    ":initialize_mamba_selective_state_update_backend"
)
_COMMIT = Name("sglang.srt.speculative.spec_utils:commit_mamba_states_after_verify")
_FREE_SLOTS = 2


def config_of(shape: Shape) -> Any:
    return _CONFIGS[shape.kind](**hybrid_config(shape))


class RecurrentLayers:
    """They follow the runner's attention layers, whose pools they replace with a hybrid's."""

    def __init__(self, workload: StateWorkload, runner: Any, tokens: int) -> None:
        case, first = workload.case, len(runner.model)
        self._workload, self._runner = workload, runner
        self._ids = [first + index for index in range(len(workload.layers))]
        config = runner.model_config.hf_config
        self._layers = [
            Recurrent(layer.weights, layer_id, config, runner.dtype, runner.device)
            for layer_id, layer in zip(self._ids, workload.layers, strict=True)
        ]
        on = {"dtype": runner.dtype, "device": runner.device}
        self._inputs = [
            Inputs(*(torch.ones(tokens, part.shape[1], **on) for part in layer.inputs))
            for layer in workload.layers
        ]
        random = torch.Generator().manual_seed(case.seed)
        slots = 1 + torch.randperm(case.max_batch_size + _FREE_SLOTS, generator=random)
        self._slot_of_row = [0, *slots.tolist()[: case.max_batch_size]]
        self._has_ring = "decode_ring" in case.switches
        self._make_pools()

    def _make_pools(self) -> None:
        case, runner = self._workload.case, self._runner
        width = runner.req_to_token_pool.req_to_token.shape[1]
        rows = runner.req_to_token_pool = call(
            memory_pool.HybridReqToTokenPool,
            {"max_context_len": width},
            size=case.max_batch_size,
            mamba_size=case.max_batch_size + _FREE_SLOTS,
            mamba_spec_state_size=case.max_batch_size,
            row_width=width,
            device=runner.device,
            enable_memory_saver=False,
            cache_params=runner.model_config.hf_config.mamba2_cache_params,
            mamba_layer_ids=self._ids,
            enable_mamba_extra_buffer=False,
            speculative_num_draft_tokens=case.draft_tokens or None,
            speculative_eagle_topk=case.topk or None,
            enable_linear_replayssm=self._has_ring,
            linear_replayssm_cache_len=decode_ring.RING_LENGTH,
        )
        self._cursors = rows.mamba_pool.replayssm_write_pos
        rows.req_index_to_mamba_index_mapping.copy_(torch.tensor(self._slot_of_row))
        full = runner.token_to_kv_pool
        pool = memory_pool.HybridLinearKVPool(
            *(full.size, full.dtype, case.page_size, case.kv_heads, case.head_dim),
            full_attention_layer_ids=list(range(self._ids[0])),
            device=runner.device,
            mamba_pool=rows.mamba_pool,
            full_kv_pool=full,
        )
        if not releases.lacks(rows, "state"):
            rows.state.bind_routes(pool.layer_router)
        runner.use_pool(pool)

    def hybrid_backend(self, full: Any) -> Any:
        kind = self._workload.shape.kind
        backend = _BACKENDS[kind].get()
        self._runner.linear_attn_backends = _on_triton()  # Older releases look there.
        with _ON_TRITON.apply():
            self._backend = backend(self._runner)
        if "unpacked_decode" in self._workload.case.switches:
            setting(_PACKED[kind], False, on=self._backend.kernel_dispatcher)
        if kind == "mamba2":  # A scheduler does this as it starts.
            call(_START_MAMBA2.get(), {"server_args": self._runner.server_args})
        return _BOTH(full, self._backend, list(range(self._ids[0])))

    def load(self, placed: PlacedBatch) -> None:
        """Sets the inputs, and the pool as it is before the pass."""
        self._slots = [self._slot_of_row[row] for row in placed.rows]
        slots, workload = torch.tensor(self._slots, device=self._runner.device), self._workload
        for layer_id, layer, buffers in zip(self._ids, workload.layers, self._inputs, strict=True):
            for buffer, part in zip(buffers, layer.inputs, strict=True):
                buffer[: len(part)] = part.to(buffer)
            cache = releases.state_cache(self._backend, layer_id)
            cache.conv[0].fill_(STATE_POISON)
            cache.temporal.fill_(STATE_POISON)
            store_windows(workload.shape, cache, slots, layer.windows)
            cache.temporal[slots] = layer.states.to(cache.temporal)
            if self._has_ring:
                decode_ring.fill_ring(cache, self._cursors, self._slots, workload.case.seed)

    def forward(self, batch: Any) -> list[Tensor]:
        tokens = len(batch.out_cache_loc)
        # The kernels may work in place.
        return [
            layer.forward(Inputs(*(part[:tokens].clone() for part in inputs)), batch)
            for layer, inputs in zip(self._layers, self._inputs, strict=True)
        ]

    def commit(self, batch: Any) -> None:
        """Tells SGLang which path each request of the verify has accepted."""
        case, paths = self._workload.case, self._workload.committed
        accepted = torch.full((len(paths), case.steps + 1), -1, dtype=torch.int32)
        for request, path in enumerate(paths):
            accepted[request, : len(path)] = torch.tensor(path) + request * case.draft_tokens
        accepted = accepted.to(self._runner.device)
        worker = Stub(model_runner=self._runner)
        counts = (accepted >= 0).sum(1, dtype=torch.int32)
        _COMMIT(worker, batch, counts, accepted, case.draft_tokens)

    def _with_rings(self, cache: Any) -> Tensor:
        case, cursors = self._workload.case, self._cursors.clone()
        for slot, request in zip(self._slots, case.requests, strict=True):
            if case.state == "gdn" and case.seq_len(request) % decode_ring.FLUSH_INTERVAL == 0:
                cursors[slot] = 0
        return decode_ring.whole_states(cache, cursors)

    def observed(self, outputs: list[Tensor]) -> list[States]:
        shape, tokens, layers = self._workload.shape, self._workload.starts[-1], []
        for layer_id, output in zip(self._ids, outputs, strict=True):
            cache = releases.state_cache(self._backend, layer_id)
            real = output.reshape(-1, shape.heads, shape.size)[:tokens]
            states = self._with_rings(cache) if self._has_ring else cache.temporal
            layers.append(States(real, windows_in(shape, cache), states, self._slots))
        return layers
