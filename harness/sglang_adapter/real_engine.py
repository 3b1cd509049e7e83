"""A program: starts `sglang.Engine`, generates, and stores the replies.

Its arguments are a JSON file of the engine's flags and the prompts, and a file for the replies.
"""

import json
import sys
from pathlib import Path

import sglang


def main(order: Path, replies: Path) -> None:
    asked = json.loads(order.read_text())
    engine = sglang.Engine(**asked["flags"])
    try:
        sampling = {"temperature": 0, "max_new_tokens": asked["tokens"], "ignore_eos": True}
        answers = engine.generate(input_ids=asked["prompts"], sampling_params=sampling)
        kept = [
            {"tokens": list(answer["output_ids"]), "steps": answer["meta_info"]["spec_verify_ct"]}
            for answer in answers
        ]
        replies.write_text(json.dumps(kept))
    finally:
        engine.shutdown()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
