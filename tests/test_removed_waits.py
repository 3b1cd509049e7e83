"""A search that is told only the backend and the mode notices when SGLang loses a wait."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from specdiff.cases import Mode
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Search, Target

VERIFY = "speculative.eagle_worker_common.run_eagle_verify"
EXTEND = "speculative.eagle_worker_v2.EagleDraftWorker._draft_extend_for_decode"
LAYERS = "speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker"
PREPARE = "speculative.dflash_info_v2.DFlashDraftInputV2.prepare_for_decode"
DFLASH = "speculative.dflash_worker_v2.DFlashWorkerV2"
GRAPHS = "speculative.eagle_post_verify_graphs._PostVerifyGraphs"
CANARY = "kv_canary.runner.future_tensor.FutureTensors"
SCHEDULER = "managers.scheduler.Scheduler"
STAGES = "managers.scheduler_pp_mixin.SchedulerPPMixin"
PREFILL = "disaggregation.prefill.SchedulerDisaggregationPrefillMixin"
CURRENT = "torch.get_device_module(self.device).current_stream()"
JOIN_PLAN = f"{CURRENT}.wait_stream(\nself.plan_stream\n)"
WAITS = {
    "verify plan": (VERIFY, "plan_stream.wait_stream(fwd_stream)"),
    "verify join": (
        VERIFY,
        "torch.get_device_module(device).current_stream().wait_stream(plan_stream)",
    ),
    "extend plan": (EXTEND, f"self.plan_stream.wait_stream(\n{CURRENT}\n)"),
    "extend join": (EXTEND, JOIN_PLAN),
    "multi-layer join": (f"{LAYERS}._draft_extend_for_decode", JOIN_PLAN),
    "dflash plan": (PREPARE, "plan_stream.wait_stream(caller_stream)"),
    "dflash join": (PREPARE, "caller_stream.wait_stream(plan_stream)"),
    "aux start": (f"{DFLASH}._replay_aux_overlapped", "self._aux_stream.wait_stream(current)"),
    "aux join": (
        f"{DFLASH}._join_aux",
        "torch.cuda.current_stream(self.device).wait_event(self._aux_done)",
    ),
    "commit start": (f"{GRAPHS}.run", "self._side_stream.wait_event(self._main_done)"),
    "commit join": (f"{GRAPHS}.join", "torch.cuda.current_stream().wait_event(self._commit_done)"),
    "aux copy": (
        f"{SCHEDULER}._copy_result_to_cpu",
        "self.copy_stream.wait_event(batch_result.side_stream_done)",
    ),
    "weight update": (
        f"{SCHEDULER}.wait_for_launched_forward",
        "self.schedule_stream.wait_stream(self.forward_stream)",
    ),
    "stage start": (
        f"{STAGES}._pp_wait_forward_dependencies",
        "self.forward_stream.wait_stream(self.schedule_stream)",
    ),
    "prefill result": (f"{PREFILL}.process_batch_result_disagg_prefill", "copy_done.synchronize()"),
    "page indices": (
        "disaggregation.mooncake.conn.MooncakeKVManager.transfer_worker",
        "kv_chunk.indices_event.synchronize()",
    ),
    "loaded layer": (
        "managers.cache_controller.LayerLoadingEvent.wait",
        "device_module.current_stream().wait_event(self.load_events[layer_index])",
    ),
    "copy's indices": (
        "mem_cache.l2_transfer.L2TransferEngine._submission",
        "prepared_event.wait(stream)",
    ),
    "canary start": (
        f"{CANARY}.device_to_host",
        "d2h_stream.wait_stream(device_module.current_stream(device))",
    ),
    "canary join": (f"{CANARY}.wait", "event.synchronize()"),
}


# A history reports only its first fault, and these would come first.
LIVE = (
    *("plan-stream-not-implemented", "multi-layer-plans-too-early"),
    *("aux-stream-outlasts-weight-update", "canary-reads-after-barrier"),
)
FIXES = tuple(str(Path(__file__).parents[1] / "cases" / "fixes" / f"{name}.yaml") for name in LIVE)
BLIND = Search(backends=("fa3",), modes=(Mode.LOOP,), seconds=60)


@pytest.fixture(scope="module")
def intact():
    with Engine(Target(device="cpu", no_known=True, patches=FIXES), ["fa3"]) as engine:
        yield engine


@pytest.mark.nightly
@pytest.mark.parametrize("name", WAITS)
def test_a_blind_search_finds_the_race_within_a_minute(intact, name, tmp_path):
    target, call = WAITS[name]
    patch = {"target": f"sglang.srt.{target}", "edits": [{"match": call, "replacement": "pass"}]}
    (file := tmp_path / "patch.yaml").write_text(json.dumps({"patches": [patch]}))
    with Engine(replace(intact.target, patches=(*FIXES, str(file))), ["fa3"], 2) as engine:
        for race in (r for r in Campaign(engine, BLIND).results() if r.oracle == "race"):
            if race.at <= BLIND.seconds and intact.check("fa3", race.case).cause != race.cause:
                print(f"{name}: {race.at:.0f} s, {race.cause}")
                return
    pytest.fail("no race came of it")
