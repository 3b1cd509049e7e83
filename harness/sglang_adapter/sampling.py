"""Takes trials through SGLang's `eagle_sample`, with their own coins."""

from contextlib import AbstractContextManager

import torch
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.speculative.eagle_utils import eagle_sample

from specdiff.harness.backends.record import Backend
from specdiff.harness.faults import Fake, HarnessFault, Stub, under_test
from specdiff.harness.hooks import setting
from specdiff.harness.lane import Lane
from specdiff.harness.names import Name, call
from specdiff.harness.oracles.sampling.trials import Trials
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.flags import server_args_for
from specdiff.harness.sglang_adapter.passes.batches import links_of, verify_input

_COINS = Name("sglang.srt.speculative.eagle_utils:_verify_coins")
_TP_GROUP = Name("sglang.srt.runtime_context:ParallelContext.tp_group")


class SamplingInfo(Fake):
    """Sampling settings with temperature 1, and no filter or penalty."""

    is_all_greedy = need_top_k_sampling = need_top_p_sampling = need_min_p_sampling = False
    acc_additive_penalties = acc_scaling_penalties = logit_bias = sampling_seed = None

    facts = Stub(all_greedy=False, need_top_k=False, need_top_p=False, need_min_p=False)

    def __init__(self, size: int) -> None:
        self.temperatures = torch.ones(size, 1)


def run(backend: Backend, trials: Trials, lane: Lane) -> list[list[int]]:
    """Each trial's accepted tokens and bonus."""
    case, trees = trials.case, [trial.tree for trial in trials.trials]
    with server_args_for(backend, case, lane), torch.device(lane.device):
        tokens = torch.tensor([node[-1] if node else 0 for tree in trees for node in tree.nodes])
        drafted = verify_input(case, draft_token=tokens, custom_mask=None, positions=None)
        drafted.retrieve_index = torch.arange(len(tokens)).view(len(trees), -1)
        parents = ([tree.nodes.index(node[:-1]) for node in tree.nodes[1:]] for tree in trees)
        links = torch.tensor(list(map(links_of, parents))).transpose(0, 1).contiguous()
        drafted.retrieve_next_token, drafted.retrieve_next_sibling = links
        if case.rejection:
            chances = [list(map(trials.draft, tree.nodes[:-1])) for tree in trees]
            drafted.draft_probs = torch.tensor(chances)
        logits = torch.tensor([trials.target(node) for tree in trees for node in tree.nodes]).log()
        coins = torch.tensor([trial.coins for trial in trials.trials])
        last = torch.tensor([trial.last_coin for trial in trials.trials])
        batch = Stub(
            device=lane.device,
            forward_mode=ForwardMode.TARGET_VERIFY,
            seq_lens=torch.ones(len(trees), dtype=torch.int64),
            sampling_info=SamplingInfo(len(trees)),
        )
        output = Stub(next_token_logits=logits, next_token_logits_layout=None)
        tossed: list[object] = []

        def toss(*args: object, **kwargs: object) -> object:
            tossed.append(args)
            return coins, last

        with setting(_COINS, toss), _alone(), under_test():
            predicted, counts, places = call(
                eagle_sample,
                {"logits_output": output, "logits": logits, "watermark": False}
                | {"sampling_info": batch.sampling_info},
                verify_input=drafted,
                batch=batch,
            )
    if not tossed:
        raise HarnessFault("eagle_sample took its greedy branch, so the sampler did not run")
    rows = zip(predicted[places].tolist(), counts.tolist(), strict=True)
    return [row[:count] for row, count in rows]


def _alone() -> AbstractContextManager[object]:
    """Gives the sampler a group of one rank, so that it broadcasts nothing."""
    group = Stub(world_size=1, rank_in_group=0)
    if releases.RUNNER_IDS.is_excused:
        return setting(Name("sglang.srt.distributed:get_tp_group"), lambda: group)
    return setting(_TP_GROUP, group)
