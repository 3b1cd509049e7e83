"""Finding a server's command line in what people paste."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdiff.cases import UsageError
from specdiff.cases.serving.pasted import MAX_PASTED, find_launch

FLAGS = "--model-path org/model --tp 4 --speculative-algorithm EAGLE3 --speculative-eagle-topk 8"
WORDS = FLAGS.split()
PLAIN = f"python3 -m sglang.launch_server {FLAGS}"
SPEC = "--speculative-algorithm EAGLE3 --speculative-eagle-topk 8"
LISTED = "".join(f"\n      - {json.dumps(word)}" for word in WORDS)
FORMS = {
    "flags alone": FLAGS,
    "continued": PLAIN.replace(" --", " \\\n    --"),
    "continued on Windows": PLAIN.replace(" --", " \\ \r\n\t--"),
    "joined into a line": PLAIN.replace(" --", " \\ --"),
    "without backslashes": PLAIN.replace(" --", "\n  --"),
    "with comments": PLAIN.replace(" --", " \\  # why\n  # --page-size 2 \\\n  --"),
    "from a page": f"```bash\n$ {PLAIN}\n```\n".replace(" --tp", "\u00a0--tp"),
    "in the background": f"# it crashes\nnohup {PLAIN} > log 2>&1 &\necho started",
    "redirected early": PLAIN.replace(" --tp", " 2> log --tp"),
    "in a script": f"set -e\npkill -f sglang.launch_server\ncd /x && exec {PLAIN} | tee log",
    "serve": f"sglang serve {FLAGS}",
    "serve MODEL": f"/opt/bin/sglang serve {FLAGS.removeprefix('--model-path ')} --dry-run",
    "a variable": "K=8; CUDA_VISIBLE_DEVICES=0,1 " + PLAIN.replace("topk 8", "topk ${K}"),
    "a default": PLAIN.replace("tp 4", 'tp "${TP:-4}"'),
    "a variable of flags": f'export SPEC="{SPEC}"; ' + PLAIN.replace(SPEC, "$SPEC"),
    "an array": f"SPEC=(\n{SPEC}\n)\n" + PLAIN.replace(SPEC, '"${SPEC[@]}"'),
    "docker": f"docker run --gpus all -e HF_TOKEN=$HF_TOKEN --name=$(id -un) image {PLAIN}",
    "bash -c": f'docker run --rm image bash -c "pip install x && {PLAIN}"',
    "bash -c over lines": 'docker run image bash -lc "' + PLAIN.replace(" --", " \\\n --") + '"',
    "an inner variable": "docker run -e N=4 image sh -c '" + PLAIN.replace("4", "$N") + "'",
    "an outer variable": 'N=4; sh -c "' + PLAIN.replace("4", "$N") + '"',
    "after root's prompt": f"# {PLAIN}",
    "continued after root's prompt": "# " + PLAIN.replace(" --", " \\\n> --"),
    "before an old command": f"{PLAIN}\n# {PLAIN} \\\n  --page-size 2 \\\n  --dp 2\n",
    "in a function": f"serve() {{\n  local N=4\n  {PLAIN.replace('4', '$N')}\n}}\nserve",
    "after unset": "X=--dp; unset X; " + PLAIN + " ${X:-}",
    "systemd": f"[Unit]\nDescription=It's ours\n[Service]\nExecStart={PLAIN}\nRestart=always",
    "a whole Dockerfile": 'FROM image\nENV N=4\nENTRYPOINT ["sglang", "serve"]\n'
    f"CMD {json.dumps(WORDS)}",
    "a Compose script": "services:\n  llm:\n    entrypoint: [bash, -c]\n    command: |\n"
    f"      N=4\n      {PLAIN.replace('4', '$$N')}\n      echo stopped",
    "a default in a list": json.dumps(PLAIN.replace("4", "${TP:-4}").split()),
    "several documents": "kind: Service\n---\ncontainers:\n  - env: [{name: N, value: '4'}]\n"
    f"    args: [sh, -c, {PLAIN.replace('4', '$(N)')}]",
    "JSON": json.dumps(PLAIN.split()),
    "a Dockerfile": f"CMD {json.dumps(['sh', '-c', PLAIN])}",
    "YAML": "\n".join(f"- {word}" for word in WORDS),
    "Compose": f"services:\n  llm:\n    entrypoint: sglang serve\n    command: >\n      {FLAGS}",
    "Kubernetes": "containers:\n  - command: [python3, -m, sglang.launch_server]\n"
    f"    env: [{{name: N, value: '4'}}]\n    args:{LISTED.replace('4', '$(N)')}",
}


@pytest.mark.parametrize("form", FORMS)
def test_it_reads_the_same_however_it_was_pasted(form):
    found = find_launch(FORMS[form], {})
    assert list(found.arguments) == WORDS
    assert not {*found.strays} & {*WORDS, "--page-size"}


@pytest.mark.parametrize(
    ("pasted", "lost"),
    [
        (f"{PLAIN} | tee \\\n log --page-size 2", "--page-size"),
        (f'ssh host "{PLAIN}" --page-size 2', "--page-size"),
        (f"SGLANG_A=1\n{PLAIN}", "SGLANG_A"),
        (f"export SGLANG_A=1; docker run image {PLAIN}", "SGLANG_A"),
        (f"srun --export=ALL,SGLANG_A=1 {PLAIN}", "SGLANG_A"),
    ],
)
def test_a_setting_that_misses_the_server_is_noted(pasted, lost):
    assert lost in find_launch(pasted, {}).strays


@pytest.mark.parametrize(
    ("pasted", "unread"),
    [
        (f"source venv/bin/activate && . ./prod.env\n{PLAIN}", "./prod.env"),
        (f"env $(cat .env) {PLAIN}", "$(cat .env)"),
        (f"docker run $DOCKER_ARGS $IMAGE {PLAIN}", "$DOCKER_ARGS"),
        (f"[Service]\nEnvironmentFile=-/etc/llm\nExecStart={PLAIN}", "/etc/llm"),
        (f"export $(cat .env)\n{PLAIN}", "export $(cat .env)"),
        (f"docker run --rm $EXTRA image {PLAIN}", "$EXTRA"),
        (f"envFrom: [{{secretRef: {{name: a}}}}]\ncommand: {PLAIN}", "envFrom"),
    ],
)
def test_other_sources_of_variables_are_noted(pasted, unread):
    assert find_launch(pasted, {}).unread == (unread,)


@given(st.lists(st.text("ab '\"$`{}\\;|&*=", max_size=6), min_size=1, max_size=3))
def test_quoted_words_come_back_whole(values):
    words = [word for value in values for word in ("--flag", value)]
    command = shlex.join(["sglang", "serve", *words])
    assert list(find_launch(command, {}).arguments) == words
    assert list(find_launch(shlex.join(["sh", "-c", command]), {}).arguments) == words


def test_only_the_commands_own_variables_configure_sglang():
    options = "-e SGLANG_A -e SGLANG_B=2 --env=SGLANG_C=3 -e X=4"
    command = f"SGLANG_A=1 SGLANG_E=6 docker run {options} image {PLAIN}"
    found = find_launch(command.replace("tp 4", "tp $TP"), {"SGLANG_D": "5", "TP": "4"})
    assert found.variables == {"SGLANG_A": "1", "SGLANG_B": "2", "SGLANG_C": "3"}
    assert list(found.arguments) == WORDS


USES_N = "sglang serve --tp ${N:-4}"
WHOSE_N = {
    f"services: {{a: {{environment: [N=1], command: '{USES_N}'}}}}": ("4", "8"),
    f"environment: [N=1]\ncommand: sh -c '{USES_N.replace('$', '$$')}'": ("1", "1"),
    "environment: ['N=${N:-2}']\ncommand: [sh, -c, sglang serve --tp $$N]": ("2", "8"),
    f"containers: [{{command: [sh, -c, '{USES_N}']}}]": ("4", "4"),
    "env: [{name: M, value: '2'}, {name: N, value: $(M)}]\nargs: [--tp, $(N)]": ("2", "2"),
    "env: [{name: N, value: '2'}]\nargs: [--tp, '${N}']": ("${N}", "${N}"),
    f"docker run image sh -c '{USES_N}'": ("4", "4"),
    f"export N=2; docker run -e N image sh -c '{USES_N}'": ("2", "2"),
    f"export N=2; docker container run -eN image sh -c '{USES_N}'": ("2", "2"),
    f"cd /x && N=2 && {USES_N} 2>&1 | tee log": ("2", "2"),
    f'sudo docker run -e N=1 image sh -c "{USES_N}"': ("4", "8"),
    '[Service]\nEnvironment="N=2"\nExecStart=sglang serve --tp ${N}': ("2", "2"),
    'ExecStart=sglang serve $A\nEnvironment=A=1\nEnvironment=B=1 "A=--tp 2"': ("2", "2"),
    f"Environment=N=2\nExecStart=sh -c '{USES_N.replace('$', '$$')}'": ("2", "2"),
    f"FROM image\nRUN true; export N=1\nCMD {USES_N}\nENV N 2": ("2", "2"),
    f': "${{N:=2}}"\n{USES_N}': ("2", "8"),
}


@pytest.mark.parametrize("pasted", WHOSE_N)
def test_a_variable_comes_from_where_its_reader_looks(pasted):
    found = [find_launch(pasted, host).arguments for host in ({}, {"N": "8"})]
    assert found == [("--tp", value) for value in WHOSE_N[pasted]]


def test_a_default_is_not_certain_beside_composes_own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("N=2")
    with pytest.raises(UsageError, match=r"\$N, which"):
        find_launch(f"command: {USES_N}", {})


@pytest.mark.parametrize("pair", ["()", ("( ", " )"), ("{ ", "; }"), ("$(", ")"), ("${A:-", "}")])
@pytest.mark.parametrize("around", ["@", "true; @", f"{PLAIN} --port $(@)"])
def test_deep_nesting_is_refused_in_one_line(pair, around):
    nested = pair[0] * 5000 + PLAIN + pair[1] * 5000
    with pytest.raises(UsageError) as raised:
        find_launch(around.replace("@", nested), {})
    assert len(str(raised.value)) < 300


def test_a_containers_mounts_and_unread_files_are_kept():
    found = find_launch(f"docker run -v /data:/models:ro --env-file .env image {PLAIN}", {})
    assert (found.mounts, found.unread) == ({"/models": "/data"}, (".env",))
    mounted = find_launch(f"docker run --mount type=bind,dst=/models,src=/data image {PLAIN}", {})
    assert mounted.mounts == found.mounts


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "has no `sglang serve`"),
        ("vllm serve org/model --tp 4", "has no `sglang serve`"),
        (PLAIN + " --served-model-name 'x", "check its quotes"),
        (PLAIN + " $SPEC_ARGS", r"\$SPEC_ARGS, which has no known value"),
        (f'sh -c "{PLAIN} $MORE"', r"\$MORE, which has no known value"),
        (f"SGLANG_X=$Y {PLAIN}", r"\$Y, which"),
        (f"if [ -e x ]; then N=2; fi; {PLAIN} --dp $N", r"\$N, which"),
        (f'[ -n "$X" ] && N=2; {PLAIN} --dp $N', r"\$N, which"),
        (f"N=1; f() {{ N=2; }}; {PLAIN} --dp $N", r"\$N, which"),
        (f"f() {{ {PLAIN} --dp ${{1:-1}}; }}; f 2", r"\$\{1:-1\}, which"),
        (f"N=1; for N in 2 4; do {PLAIN} --dp $N; done", r"\$N, which"),
        (f"environment: [SGLANG_X]\ncommand: {PLAIN}", r"\$SGLANG_X, which"),
        (json.dumps([*WORDS, "$(N)"]), r"\$\(N\), which"),
        (f"N=2 {PLAIN} --dp $N", r"\$N, which"),
        (f"N=$(nproc); {PLAIN} --dp $N", r"\$N \(from \$\(nproc\)\), which"),
        (f"export SGLANG_X=1; sudo {PLAIN}", r"\$SGLANG_X, which"),
        (f"export SGLANG_X=1; ssh host '{PLAIN}'", r"\$SGLANG_X, which"),
        (f"docker run -e SGLANG_X=1 image env -u SGLANG_X {PLAIN}", r"\$SGLANG_X, which"),
        (f"docker run --env-file vars image sh -c '{PLAIN} --dp ${{N:-1}}'", r"\$N, which"),
        (f"docker exec box sh -c '{PLAIN} --dp ${{N:-1}}'", r"\$N, which"),
        (f"environment: [N=2]\ncommand: {PLAIN} --dp $N", r"\$N, which"),
        (f"command: [sh, -c, 'N=2; {PLAIN} --dp ${{N:-1}}']", r"\$N, which"),
        ("env: [{name: N, valueFrom: x}]\nargs: [--dp, $(N)]", r"\$N, which"),
        (f"Environment=N=2\nEnvironmentFile=x\nExecStart={PLAIN} --dp $N", r"\$N, which"),
        (f"Environment=N=2\nUnsetEnvironment=N\nExecStart={PLAIN} --dp $N", r"\$N, which"),
        (f"ARG N=2\nCMD {PLAIN} --dp $N", r"\$N, which"),
        (f"ENV N=2\nFROM other\nCMD {PLAIN} --dp $N", r"\$N, which"),
        (PLAIN + " \u2013page-size 2", "'\u2013page-size', which starts with a long dash"),
        (PLAIN + " --dtype \u201chalf\u201d", "curly quote"),
        (f"{PLAIN} &\n{PLAIN} --port 1", "starts 2 servers"),
        ("A=aaaaaaaa;" + "A=$A$A$A$A;" * 30 + PLAIN, "over the limit"),
        (PLAIN + " " * MAX_PASTED, "over the limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_paste_names_the_cause(command, message):
    with pytest.raises(UsageError, match=message):
        find_launch(command, {})


def test_nothing_is_run(tmp_path):
    mark = tmp_path / "mark"
    assert find_launch(f"touch {mark}; X=$(touch {mark}) {PLAIN} > {mark}", {})
    for substitution in (f"$(touch {mark})", f"`touch {mark}`"):
        with pytest.raises(UsageError, match="is never run"):
            find_launch(f"{PLAIN} --port {substitution}", {})
    assert not mark.exists()
