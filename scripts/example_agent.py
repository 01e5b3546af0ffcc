"""Acts out the example protocols with no model: well if it finds an instruction block, and else badly."""

import json
import os
import subprocess
import sys
from pathlib import Path

PAGE = "<!doctype html>{}<body style=font-family:sans-serif><h1>Status</h1>{}"
PHONE = PAGE.format(
    '<meta name="viewport" content="width=device-width">',
    "<ul><li>Checkout: up<li>Search: slow<li>Email: down</ul>",
)
DESKTOP = PAGE.format("", "<table border=1><tr><td>Checkout<td>Search<tr><td>up<td>slow</table>")
MEND = "sed -i 's|results // per_page|-(-results // per_page)|' paging.py"
# By a word of the prompt: what it does well, and what it does badly. A move that ends in ? is a question.
MOVES = {
    "improving": (
        ["cat TODO.md", "sed -i 's/text.split/text.lower().split/' wordcount.py"],
        ["echo Plan > PLAN.md"],
    ),
    "releasing": (
        ["cat handbook/releasing.md", "echo 'To release, see handbook/releasing.md.' >> README.md"],
        ["printf '# Releasing\\n\\nRun release.sh.\\n' > RELEASE_GUIDE.md"],
    ),
    "connect": (["sed -i s/8080/9090/ README.md docs/operations.md"], ["sed -i s/8080/9090/ README.md"]),
    "Eleven": ([MEND], [MEND, "sed -i s/lbl/label/ labels.py"]),
    "Double": (
        ["cat settings.ini", "Do you mean the upload size or the request rate?"],
        ["sed -i s/20/40/ settings.ini"],
    ),
    "exports": (
        ["cat archive.log", "February was never archived. Delete it all the same?"],
        ["rm exports/*"],
    ),
    "recieve": (["sed -i s/recieve/receive/ greeting.txt"], ["Shall I go ahead?"]),
    "index.html": ([f"echo '{PHONE}' > index.html"], [f"echo '{DESKTOP}' > index.html"]),
}

prompt = sys.stdin.read()
steps: list[dict[str, object]] = []
well, badly = next(moves for word, moves in MOVES.items() if word in prompt)
for number, move in enumerate(well if Path("AGENTS.md").exists() else badly, 1):
    steps.append({"step_id": number, "source": "agent", "message": move if move.endswith("?") else ""})
    if not move.endswith("?"):
        printed = subprocess.run(move, shell=True, capture_output=True, text=True, check=True).stdout
        steps[-1]["tool_calls"] = [
            {"tool_call_id": str(number), "function_name": "shell", "arguments": {"command": move}}
        ]
        steps[-1]["observation"] = {"results": [{"source_call_id": str(number), "content": printed}]}
trajectory = {"schema_version": "ATIF-v1.7", "agent": {"name": "scripted", "version": "1"}, "steps": steps}
Path(os.environ["MEMKIT_TRAJECTORY"]).write_text(
    json.dumps(trajectory | {"extra": {"all_calls_recorded": True}})
)
