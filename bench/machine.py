"""This processor, and the benchmark's files on this machine."""

import json
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
#: Peers, converted models and trials. Any of it may be deleted.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "simak-bench"
CPU = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
FEATURES = CPU.get("flags", CPU.get("Features", ""))


def processor() -> str:
    name = CPU.get("model name", platform.machine())
    return f"{name} (family {CPU['cpu family']}, model {CPU['model']})" if "cpu family" in CPU else name


def built(program: str) -> str:
    return str(Path(os.environ["SIMAK_BUILD"]) / program)


@cache
def installed(name: str) -> Path:
    return Path(subprocess.check_output([ROOT / "bench/install", name], text=True).strip())


def made(name: str, make: Callable[[Path], object]) -> Path:
    """A file or folder of the cache, which `make` writes if it is not there. It is never seen half written."""
    path = CACHE / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=CACHE) as folder:
            make(Path(folder, path.name))
            if not path.exists():  # Another run may have been first.
                Path(folder, path.name).rename(path)
    return path


def digest(key: object) -> str:
    return sha256(json.dumps(key).encode()).hexdigest()[:16]


def remembered(folder: str, key: object, compute: Callable[[], object]) -> Any:
    """What `compute` gave for this key, on this processor and with these versions of the peers."""
    versions = [file.read_text() for file in sorted(ROOT.glob("bench/requirements/*.txt"))]
    name = f"{folder}/{digest([key, processor(), versions])}.json"
    return json.loads(made(name, lambda file: file.write_text(json.dumps(compute()))).read_text())
