"""A launcher for FlashInfer's nvcc that compiles each distinct binding file once.

A module's binding takes longer to compile than its kernel, and is the same for every shape.
It is run as a script, as `shared_bindings.py FOLDER nvcc ARGUMENTS...`, with no packages.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path


def launch(shared: Path, command: list[str]) -> int:
    source, output, deps = (command[command.index(flag) + 1] for flag in ("-c", "-o", "-MF"))
    if not source.endswith("binding.cu"):
        os.execvp(command[0], command)
    dropped = ("-c", "-o", "-MF", "--generate-dependencies-with-compile", source, output, deps)
    compiler = [word for word in command if word not in dropped]
    text = subprocess.run([*compiler, "-E", source], stdout=subprocess.PIPE, check=True).stdout
    # Macros and include paths matter only through the text. Line markers name the module's folder.
    key = hashlib.sha256(repr([w for w in compiler if not w.startswith(("-D", "-I"))]).encode())
    key.update(b"".join(line for line in text.splitlines(True) if not line.startswith(b"# ")))
    (folder := shared / key.hexdigest()[:32]).mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / "output").exists():
            shutil.copyfile(folder / "object", output)
            first = (folder / "output").read_text()
            Path(deps).write_text((folder / "deps").read_text().replace(first, output))
            return 0
        if not (code := subprocess.run(command).returncode):
            shutil.copyfile(output, folder / "object")
            shutil.copyfile(deps, folder / "deps")
            (folder / "partial").write_text(output)
            (folder / "partial").rename(folder / "output")  # Last and whole: it marks the rest.
        return code


if __name__ == "__main__":
    sys.exit(launch(Path(sys.argv[1]), sys.argv[2:]))
