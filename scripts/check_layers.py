"""Checks that the named C++ files keep to the architecture, which is the simak_layer lines of CMakeLists.txt."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# These see only the public headers, their own, and those of the clients named here.
CLIENTS: dict[str, set[str]] = {"cli": {"server", "wire"}, "python": {"wire"}, "server": {"wire"}, "wire": set()}
COMPOSITION_ROOT = Path("src/engine/open.cpp")
CONCRETE = ("src/backend/", "src/models/registry.h")  # Of other layers' files, only the composition root has these.
PORTABLE_LAYERS = {"models", "nn"}

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])(.+?)[">]')
DEVICE = re.compile(r"(?<![a-z])(cpu|gpu|cuda|avx\d*|amx|neon|x86|aarch64|hwy|immintrin)(?![a-z])", re.IGNORECASE)


def visible_layers() -> dict[str, set[str]]:
    """For each layer: itself, and all that it links, directly or not."""
    visible: dict[str, set[str]] = {}
    for layer, links in re.findall(r"^simak_layer\((\w+)([^)]*)\)", (ROOT / "CMakeLists.txt").read_text(), re.M):
        visible[layer] = {layer}.union(*(visible[link] for link in re.findall(r"\bsimak_(\w+)", links)))
    return visible


def resolve(source: Path, name: str) -> Path | None:
    """The project's file that an include names, if it is one."""
    folders = (source.parent, Path("src"), Path("include"), Path())
    candidates = (Path(os.path.normpath(folder / name)) for folder in folders)
    return next((path for path in candidates if (ROOT / path).is_file()), None)


def include_fault(source: Path, bracket: str, name: str, visible: dict[str, set[str]]) -> str | None:
    top, layer = source.parts[:2]
    header = resolve(source, name)
    if header is None:
        is_standard = bracket == "<" and re.fullmatch(r"\w+", name)
        return "a public header includes only the standard library" if top == "include" and not is_standard else None
    if header.parts[0] == "include":
        return None
    if top != "src":
        return None if header.parts[0] in {top, *CLIENTS.get(top, ())} else f"{top}/ includes only public headers"
    other = header.parts[1]
    if header.parts[0] != "src" or other not in visible.get(layer, ()):
        return f"{layer} does not link {other} in CMakeLists.txt"
    if header.as_posix().startswith(CONCRETE) and other != layer and source != COMPOSITION_ROOT:
        return f"only {COMPOSITION_ROOT} includes a backend or the model registry"
    return None


def faults(source: Path, visible: dict[str, set[str]]) -> Iterator[str]:
    if source.parts[0] not in {"src", "include", *CLIENTS}:
        return
    for number, line in enumerate((ROOT / source).read_text(encoding="utf-8").splitlines(), 1):
        if (include := INCLUDE.match(line)) and (fault := include_fault(source, include[1], include[2], visible)):
            yield f"{source}:{number}: {include[2]}: {fault}"
        # The substitution parts the words of a name such as CpuBackend.
        if source.parts[1] in PORTABLE_LAYERS and (device := DEVICE.search(re.sub(r"([A-Z][a-z]+)", r" \1 ", line))):
            yield f"{source}:{number}: {device[1]}: {source.parts[1]}/ names no device or instruction set"


def main(names: list[str]) -> int:
    visible = visible_layers()
    found = [fault for name in names for fault in faults(Path(name).resolve().relative_to(ROOT), visible)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
