"""A search that is told only the backend and the mode notices each wait that SGLang loses."""

import json

import pytest

SCHEDULER = "managers.scheduler.Scheduler"
VERIFY = "speculative.eagle_worker_common.run_eagle_verify"
EXTEND = "speculative.eagle_worker_v2.EagleDraftWorker._draft_extend_for_decode"
LAYERS = "speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker"
PREPARE = "speculative.dflash_info_v2.DFlashDraftInputV2.prepare_for_decode"
DFLASH = "speculative.dflash_worker_v2.DFlashWorkerV2"
GRAPHS = "speculative.eagle_post_verify_graphs._PostVerifyGraphs"
CANARY = "kv_canary.runner.future_tensor.FutureTensors"
CURRENT = "torch.get_device_module(self.device).current_stream()"
JOIN_PLAN = f"{CURRENT}.wait_stream(\nself.plan_stream\n)"
# Those that need an option, or a command in mid-flight; any history with overlap needs the rest.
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
    "aux before copy": (
        f"{SCHEDULER}._copy_result_to_cpu",
        "self.copy_stream.wait_event(batch_result.side_stream_done)",
    ),
    "commit start": (f"{GRAPHS}.run", "self._side_stream.wait_event(self._main_done)"),
    "commit join": (f"{GRAPHS}.join", "torch.cuda.current_stream().wait_event(self._commit_done)"),
    "canary start": (
        f"{CANARY}.device_to_host",
        "d2h_stream.wait_stream(device_module.current_stream(device))",
    ),
    "canary join": (f"{CANARY}.wait", "event.synchronize()"),
    "weight update": (
        f"{SCHEDULER}.wait_for_launched_forward",
        "self.schedule_stream.wait_stream(self.forward_stream)",
    ),
}


@pytest.mark.nightly
@pytest.mark.parametrize("name", WAITS)
def test_a_blind_search_finds_the_race_within_a_minute(cli, name):
    target, call = WAITS[name]
    patch = {"target": f"sglang.srt.{target}", "edits": [{"match": call, "replacement": "pass"}]}
    (cli.folder / "patch.yaml").write_text(json.dumps({"patches": [patch]}))
    search = ("--backend", "fa3", "--mode", "loop", "--seconds", 60, "-n", 2, "-x")
    done = cli("run", *search, "--patch", "patch.yaml", "--out", "out")
    print(done.stdout, done.stderr)
    assert done.returncode == 1
    assert "race" in {result["oracle"] for result in cli.results() if result["verdict"] == "fail"}
