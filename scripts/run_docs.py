"""Run the code in the manual, each page in an empty folder. Name pages to run only those.

`python` blocks share a namespace, and each `mixedstate` line of a `bash` block is run. Those of an `sh` block
take minutes or need a cluster, so they are only parsed. A block that starts with `# file: NAME` is saved.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run_page(page: Path) -> None:
    from mixedstate.cli import app, main

    text, namespace = page.read_text("utf-8"), {}
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.S)):
        assert (page.parent / target).exists(), f"{page.name} links to {target}"
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        if named := re.match(r"# file: (\S+)\n", code):
            Path(named[1]).write_text(code[named.end() :], "utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language in ("bash", "sh"):
            for line in re.findall(r"^mixedstate (.*)", code.replace("\\\n", ""), re.M):
                arguments = shlex.split(line, comments=True)
                if language == "sh":
                    app.parse_args(arguments, exit_on_error=False)
                else:
                    assert main(arguments) == 0, line


def passes(page: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([sys.executable, __file__, "--here", page], cwd=folder, capture_output=True, text=True)
    print(f"{page.name}: " + (f"FAILED\n{done.stderr[-3000:]}" if done.returncode else "ok"), flush=True)
    return not done.returncode


if sys.argv[1:2] == ["--here"]:
    run_page(Path(sys.argv[2]))
else:
    pages = [Path(name).resolve() for name in sys.argv[1:]] or [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(passes, pages))))
