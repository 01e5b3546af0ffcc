"""Makes small images from this machine's own files, so that the tests need no registry."""

import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

PYTHON = Path("/usr/bin/python3")
TOOLS = "cat chmod env find git grep head id kill ls mkdir pkill rm setsid sh sleep touch tr true wc"
UNUSED = {"test", "idlelib", "ensurepip", "lib2to3", "tkinter", "site-packages"}
PATH = "/opt/tools:/usr/bin"


def podman(*arguments, **options):
    return subprocess.run(
        ["podman", *arguments], check=True, stdout=subprocess.PIPE, **options
    ).stdout.decode()


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def base_files(**programs):
    """Python, a shell and a few tools, each by its place in the image."""
    library = Path(output_of(PYTHON, "-c", "import os; print(os.__file__, end='')")).parent
    files = {
        f"/usr/bin/{name}": shutil.which(name, path="/usr/bin:/bin") for name in [*TOOLS.split(), "bash"]
    }
    files |= {"/bin/sh": "/bin/sh", "/bin/bash": "/bin/bash", str(PYTHON): PYTHON}
    files |= {f"/opt/tools/{name}": file for name, file in programs.items()}
    linked = output_of("ldd", *files.values(), *library.glob("lib-dynload/*.so"))
    files |= {name: name for name in re.findall(r"(/\S+) \(0x", linked)}
    modules = (file for file in library.rglob("*") if file.is_file() and file.suffix != ".a")
    return files | {str(file): file for file in modules if UNUSED.isdisjoint(file.parts)}


def make_image(name, files, variables=(), env=None):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        for place, source in files.items():
            archive.add(source, place)
    changes = (f"--change=ENV {one}" for one in (f"PATH={PATH}", *variables))
    podman("import", "--quiet", *changes, "-", name, input=packed.getvalue(), env=env)
    return name


def extend_image(base, name, texts):
    container = podman("create", "--pull=never", base, "true").strip()
    root = Path(podman("mount", container).strip())
    for place, text in texts.items():
        file = root / place.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
    podman("commit", "--quiet", container, name)
    podman("rm", container)
    return name
