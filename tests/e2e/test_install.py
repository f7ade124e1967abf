"""The wheel and the installed C++ tree, away from the checkout and its build."""

import os
import pty
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from served import FIXTURES, LLAMA, PATIENCE

ROOT = FIXTURES.parents[1]
CLEAN = {"PATH": "/usr/bin:/bin"}


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_stands_alone(tree, simak):
    binaries = [path for path in tree.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    assert len(binaries) > 3
    for path in binaries:
        found = output_of("ldd", "-r", path, env=CLEAN)
        assert not re.search(r"not found|undefined symbol: (?!_?Py)", found), found
        for library in map(Path, re.findall(r"=> (.+) \(0x", found)):
            is_ours = library.resolve().is_relative_to(tree) and library.name.startswith("libsimak-")
            assert is_ours or re.match(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.", library.name), (path, library)
            assert not library.is_relative_to(ROOT) and not library.is_relative_to(simak.path.parent)


@pytest.fixture(scope="module")
def expected(simak):
    return simak.json("generate", LLAMA, "Fog?", "--max-tokens=64", "--temperature=0")[0]["text"] + "\n"


@pytest.fixture(scope="module")
def environment(simak, tmp_path_factory):
    """A new virtual environment with the wheel and NumPy, and nothing else."""
    [wheel] = (simak.path.parent / "wheel").glob("simak-*.whl")
    assert wheel.stat().st_size < 20e6
    folder = tmp_path_factory.mktemp("wheel") / "my env"
    venv.create(folder, symlinks=True)
    output_of(
        sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", "--no-index", wheel
    )
    [packages] = folder.glob("lib/python*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    assert_stands_alone(packages / "simak", simak)
    return folder


def test_the_wheel_runs_from_python_and_as_a_command(environment, expected):
    def run(program, *args):
        return output_of(environment / "bin" / program, *args, env=CLEAN, cwd=environment)

    script = f"import simak; print(simak.load({str(LLAMA)!r}).generate('Fog?', max_tokens=64, temperature=0))"
    assert run("python", "-c", script) == expected
    words = ["generate", LLAMA, "Fog?", "--max-tokens=64", "--temperature=0"]
    assert run("simak", *words) == run("python", "-m", "simak", *words) == expected
    output_of(sys.executable, "-m", "pip", "--python", environment / "bin/python", "check")
    done = subprocess.run([environment / "bin/python", "-c", "import simak.ray"], capture_output=True, env=CLEAN)
    assert b"simak[ray]" in done.stderr


def test_the_wheels_command_edits_lines_on_a_terminal(environment):
    ours, theirs = pty.openpty()
    command = [environment / "bin/simak", "chat", LLAMA]
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env={**CLEAN, "TERM": "xterm"}
    ) as process:
        os.close(theirs)
        screen = b""
        while b"> " not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, b"exit\x01/\n")  # Ctrl-A goes to the start of the line.
        try:
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            os.close(ours)
    assert b"termcap" not in screen


@pytest.mark.parametrize("order", ["simak, pyarrow", "pyarrow, simak"])
def test_other_libraries_may_come_before_or_after(order, expected):
    script = f"""
import ctypes
ctypes.CDLL("libpcre2-8.so.0", ctypes.RTLD_GLOBAL)
import {order}, pyarrow.compute
print(simak.load({str(LLAMA)!r}).generate(pyarrow.array(["Fog?"]), max_tokens=64, temperature=0)[0])
assert pyarrow.compute.utf8_upper(["é"]).to_pylist() == ["É"]
assert "libsimak-pcre2" in open("/proc/self/maps").read()
"""
    assert output_of(sys.executable, "-c", script) == expected


def test_a_cpp_program_builds_against_the_installed_tree(simak, expected, tmp_path):
    tools = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output_of("cmake", "--install", simak.path.parent, "--prefix", tmp_path / "first", env=tools)
    tree = (tmp_path / "first").rename(tmp_path / "moved tree")
    assert_stands_alone(tree, simak)
    words = ["generate", LLAMA, "Fog?", "--max-tokens=64", "--temperature=0"]
    assert output_of(tree / "bin/simak", *words, env=CLEAN) == expected

    # The page's other examples become the bodies of a second program.
    page = (ROOT / "docs/cpp.md").read_text()
    source = shutil.copytree(ROOT / "examples/cpp", tmp_path / "source")
    whole, *parts = re.findall(r"```cpp\n(.*?)```", page, re.S)
    assert whole == (source / "ask.cpp").read_text() and (source / "CMakeLists.txt").read_text() in page
    body = "".join(f"{{\n{part}}}\n" for part in parts)
    body = re.sub(r'"[\w-]+/[\w.-]+"', f'"{LLAMA}"', body)
    headers = "".join(f"#include <{name}>\n" for name in ("iostream", "simak/engine.h", "simak/ops.h"))
    (source / "parts.cpp").write_text(f"{headers}int main() {{\n{body}}}\n")
    with (source / "CMakeLists.txt").open("a") as file:
        file.write("add_executable(parts parts.cpp)\ntarget_link_libraries(parts simak::simak)\n")

    build = tmp_path / "build"
    output_of("cmake", "-S", source, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={tree}", env=tools)
    output_of("cmake", "--build", build, env=tools)
    assert output_of(build / "ask", LLAMA, "Fog?", env=CLEAN) == expected
    assert output_of(build / "parts", env=CLEAN).split() == ["24", "24", "1", "2"]
    refused = subprocess.run([build / "ask", FIXTURES, "Fog?"], capture_output=True, text=True)
    assert refused.returncode == 1 and "config.json" in refused.stderr
