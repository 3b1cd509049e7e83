"""A model that is nothing but attention layers, whose inputs are given."""

from typing import Any

import torch
from torch import Tensor

from specdiff.harness.backends.record import Backend
from specdiff.harness.faults import Violation
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.passes.mla_prefill import ExpandedMLA
from specdiff.harness.sglang_adapter.passes.runner import Runner
from specdiff.harness.sglang_adapter.passes.selection import Selection
from specdiff.harness.sglang_adapter.passes.states import RecurrentLayers
from specdiff.harness.workload import Workload
from specdiff.reference.modes import Mode

# Q, K and V of tokens that are not judged. Unlike poison, so a stray write of one shows.
FILLER = 0.25


class Model:
    """Runs the layers on given Q, K and V, kept fused in one buffer that graphs can replay."""

    def __init__(self, backend: Backend, workload: Workload, runner: Runner, tokens: int) -> None:
        case = workload.case
        self._workload, self._layers = workload, runner.model
        self._splits_rope = backend.splits_rope
        expands = case.expands_mla
        self._expanded = [ExpandedMLA(case, backend.name, a) for a in runner.model if expands]
        self._widths = [
            case.q_heads * case.head_dim,
            case.kv_heads * case.head_dim,
            case.kv_heads * case.value_dim,
        ]
        calls = workload.new_tokens // workload.call_tokens
        shape = (calls, len(workload.layers), tokens, sum(self._widths))
        self._qkv = torch.full(shape, FILLER, dtype=workload.dtype, device=workload.device)
        # Tokens are numbered in runs of this many, which go to each call in turn.
        self._run = case.topk if case.grows_branches else workload.new_tokens
        sinks = [layer.scoring.sinks for layer in workload.layers]
        dtype = getattr(torch, backend.sink_dtype)
        self._extras = [{} if s is None else {"sinks": s.to(dtype)} for s in sinks]
        pool, states = runner.token_to_kv_pool, workload.states
        self.selection = Selection(workload, pool, tokens) if case.index_topk else None
        self.recurrent = RecurrentLayers(states, runner, tokens) if states else None

    def load_workload(self) -> None:
        workload, new = self._workload, self._workload.new_tokens
        self._qkv.fill_(FILLER)
        judged = self._qkv[:, :, : workload.call_tokens].unflatten(2, (-1, self._run))
        by_layer = [(layer.q, layer.k[:new], layer.v[:new]) for layer in workload.layers]
        by_part = zip(*by_layer, strict=True)
        for buffer, parts in zip(judged.split(self._widths, -1), by_part, strict=True):
            calls, layers, runs, *rest = buffer.shape
            buffer.copy_(torch.stack(parts).view(layers, runs, calls, *rest).movedim(2, 0))

    def inputs(self) -> dict[str, Tensor]:
        q, k, v = self._qkv.split(self._widths, -1)
        # An FP8 pool divides K and V by their scales in place.
        return {"q": q} if self._workload.case.fp8 else {"q": q, "k": k, "v": v}

    def forward(self, attention: Any, batch: Any) -> list[list[Tensor]]:
        """Each call's output for each layer. The recurrent ones come last."""
        case = self._workload.case
        if not case.grows_branches:
            return [self._call(0, attention, batch)]
        slots, outputs = batch.out_cache_loc, []
        by_step = slots.view(-1, case.steps).T
        for step in range(case.steps - 1):
            # The model runner copies each step's strided slots into a buffer of its own.
            batch.out_cache_loc = by_step[step].contiguous()
            outputs.append(self._call(step, attention.attn_backends[step], batch))
        batch.out_cache_loc = slots
        return outputs

    def by_token(self, outputs: list[list[Tensor]]) -> list[Tensor]:
        """For each layer, [new tokens, heads, v_head_dim], without the padding."""
        workload, case = self._workload, self._workload.case
        count = len(workload.layers)
        tokens, head = workload.call_tokens, (case.q_heads, case.value_dim)
        real = [output[:tokens] for layers in outputs for output in layers[:count]]
        for output in real:
            if output.numel() != tokens * case.q_heads * case.value_dim:
                message = f"the output has shape {list(output.shape)} for {tokens} tokens"
                raise Violation("output", "output shape", message)
        stacked = torch.stack([output.reshape(tokens, -1).to(real[0].dtype) for output in real])
        by_run = stacked.view(len(outputs), count, -1, self._run, *head)
        return list(by_run.movedim(0, 2).flatten(1, 3).unbind())

    def _call(self, call: int, attention: Any, batch: Any) -> list[Tensor]:
        layers = range(len(self._layers))
        split = self._workload.case.mode == Mode.SPLIT_PREFILL
        outputs = []
        for group in [[index] for index in layers] if split else [list(layers)]:
            with releases.attending(attention, batch):
                outputs += [self._layer(call, index, batch) for index in group]
                outputs += self.recurrent.forward(batch) if self.recurrent else []
            if split:
                batch.split_index = group[-1] + 1
        return outputs

    def _layer(self, call: int, index: int, batch: Any) -> Tensor:
        case = self._workload.case
        q, k, v = self._qkv[call, index, : len(batch.out_cache_loc)].split(self._widths, -1)
        method = self._expanded[index].method(batch) if self._expanded else None
        chosen = self.selection and self.selection.select(call, index, batch, dense=bool(method))
        if method:
            return self._expanded[index].forward(method, q, k, batch)
        extras: dict[str, object] = dict(self._extras[index])
        if case.mla and not self._splits_rope:
            v = k.unsqueeze(1)[..., : case.value_dim]
            q, k = q.contiguous(), k.contiguous()
        elif case.mla:
            parts = [case.value_dim, case.head_dim - case.value_dim]
            q, q_rope = q.unflatten(1, (case.q_heads, -1)).split(parts, -1)
            k, k_rope = k.unsqueeze(1).split(parts, -1)
            v, extras = k, {"q_rope": q_rope, "k_rope": k_rope}
            extras |= {} if chosen is None else {"topk_indices": chosen}
        output: Tensor = self._layers[index](q, k, v, batch, **extras)
        return output
