"""A pasted script is read as bash runs it, or is refused with the variable's name."""

import itertools
import shutil
import subprocess

import pytest

from specdiff.cases import UsageError
from specdiff.cases.serving.pasted import find_launch

# `@` stands for the variable. Each of these must be read.
ORDINARY = (
    *("@=4", "export @=4", "@=4; export @", "export @; @=4", "@=4 J=5", "@=1; @+=6", "J=4; @=$J"),
    *(': "${@:=4}"', ": ${@=4}", '@="${@:-4}"', '@=${@:-"4"}', "@=4; @=1 true", "{ @=4; }"),
    *('@=4; echo "@=$@" > /dev/null', "@=4; say() { echo $1; }; say > /dev/null", "@=4; @=1 &"),
    *("@=4; if [ $@ = 4 ]; then true; fi", "@=4; J=$((@ * 2))", '@=4; trap "true $@" EXIT'),
    *("@=4; for J in 1 2; do true $@; done", ". ./venv/bin/activate; @=4", ". ./vars; @=4"),
)
ODD = (
    *("", "@=", "unset @", "unset -v @", "unset '@'", "export -n @", "(@=2)", "@=2 | true"),
    *("true | @=2", "J=$(@=2)", "read @ <<< 2", "IFS=, read -r J @ <<< 1,2", "\\read @ <<< 2"),
    *("builtin read @ <<< 2", "V=@; read $V <<< 2", "R=read; $R @ <<< 2", "mapfile -t @ <<< 2"),
    *("((@++))", "((--@))", "(( @ += 2 ))", ": $((@=2))", "J=$((@++))", ": $[@=2]", "let @++"),
    *('let "@ = 2"', "V=@; (($V++))", "[[ @=2 -eq 2 ]]", "@[0]=2", "@[1]=2", "@=(2 3)", "@+=(3)"),
    *("@=([1]=2 [0]=3)", "@=(2 3); @=5", "A[@++]=1", ": ${A[@++]}", ": ${J:-${@:=2}}"),
    *("true > /dev/null${J:+${@:=2}}", "true ${@:=2} | true", "J=${@:=2} true", "printf -v @ 2"),
    *("printf -v@ 2", "declare @=2", "declare -x @=2", "declare -i @; @=1+1", "typeset @=2"),
    *("declare -n R=@; @=1; R=2", "readonly @=2", 'export "@=2"', "export J=2 @=${J:-3}"),
    *("V=@; export $V=2", "export $(cat vars)", "eval @=2", 'C="@=2"; eval "$C"', "source vars"),
    *("[ -f vars ] && . ./vars", "set -a; @=2", "getopts a @ -a", "false && @=2", "true || @=2"),
    *("true && export @=2", "@=2 && true", "false && @=2 || true", "! @=2", "time @=2"),
    *("if false; then @=2; fi", "if true; then export @=2; fi", "if true; then unset @; fi"),
    *("case a in a) @=2;; esac", "for @ in 2 3; do :; done", "for ((@=0; @<2; @++)); do :; done"),
    *("while read @; do :; done <<< 2", "f() { @=2; }", "f() { @=2; }; @=3; f", "local @=2"),
    *("f() { local @=2; }; f", "f() { . ./vars; }; @=3; f", "trap '@=2' DEBUG; @=3"),
    *("{ @=2; } &", "{ @=2; } | true", "{ @=2; } > /dev/null", "IFS=1; @=213", "@=2 :"),
    *("set -- 2; @=${1:-3}", "@='2 3'", "@=$'2'", "cat <<END > /dev/null\n${@:=2}\nEND"),
    *("false && @=2 J=3", "false && export @=2 > /dev/null", "V=@; : ${!V:=2}"),
)
SERVE = "sglang serve --k ${@:-9}"
LAUNCHES = (
    *(SERVE, 'sglang serve --k "$@"', f"@=7 {SERVE}", f"sh -c '{SERVE}'", f"@=7 sh -c '{SERVE}'"),
    *(f"env -u @ sh -c '{SERVE}'", f"env --unset=@ {SERVE}", f"env -i PATH=$PATH sh -c '{SERVE}'"),
    *(f"env @=7 {SERVE}", f"{SERVE} | cat", f"(export @=7; {SERVE})", f"true && @=7 && {SERVE}"),
    *(f"main() {{ {SERVE}; }}; @=7; main", f"main() {{ {SERVE}; }}; @=7 main"),
    *(f"for J in 1 2; do {SERVE}; @=7; done", f"false && @=7 || {SERVE}", f"{SERVE} & wait"),
    *(f"@=7 | {SERVE}", f"true && @=7 && {SERVE} 2>&1 | cat", f"true && export @=7 | {SERVE}"),
)
PRINTS = '#!/bin/sh\nprintf "%s|" "$@" "${SGLANG_K-unset}"; echo\n'


@pytest.fixture
def differences(tmp_path):
    (tmp_path / "sglang").write_text(PRINTS)
    (tmp_path / "sglang").chmod(0o755)
    (tmp_path / "vars").write_text("K=2\nSGLANG_K=2\n")
    (tmp_path / "venv/bin").mkdir(parents=True)
    (tmp_path / "venv/bin/activate").touch()
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin"}

    def compare(scripts, name):
        """The scripts that are misread, and those that are refused."""
        misread, refused = [], []
        for script in (script.replace("@", name) for script in scripts):
            try:
                launch = find_launch(script, environment)
            except UsageError as error:
                refused.append((script, str(error)))
                continue
            ran = subprocess.run(
                [shutil.which("bash"), "-c", script],
                cwd=tmp_path,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            assert ran.stdout, (script, ran.stderr)
            for line in ran.stdout.splitlines():
                _, *words, variable, _ = line.split("|")
                # A stray variable is refused, and an unread file named, once SGLang is asked.
                told = "SGLANG_K" in launch.strays or launch.unread
                read = launch.variables.get("SGLANG_K", variable if told else "unset")
                if (words, variable) != (list(launch.arguments), read):
                    misread.append((script, line, launch))
        return misread, refused

    return compare


@pytest.mark.parametrize("name", ["K", "SGLANG_K"])
def test_ordinary_forms_are_read(differences, name):
    scripts = [f"{form}\n{launch}" for form in ORDINARY for launch in LAUNCHES[:2]]
    assert differences(scripts, name) == ([], [])


@pytest.mark.parametrize("name", ["K", "SGLANG_K"])
@pytest.mark.parametrize("start", ["", "@=1", "export @=1"])
def test_no_form_is_misread(differences, start, name):
    pairs = [*itertools.product(ODD, LAUNCHES[:4]), *itertools.product(["", "@=4"], LAUNCHES)]
    misread, refused = differences([f"{start}\n{form}\n{launch}" for form, launch in pairs], name)
    assert misread == []
    assert [script for script, why in refused if name not in why] == []
    assert len(refused) < len(pairs)
