"""Usage: install_libraries.py LIST [FOLDER]

Installs a list of conda-forge packages into FOLDER/prefix (.deps by default), without their dependencies.

Those would bring conda-forge's libstdc++, which simak would then load in place of the system's. Only gtest needs that
one, so it goes into FOLDER/gtest-runtime, where only the test programs look.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

DEPS = Path(__file__).resolve().parent.parent / ".deps"
GTEST_RUNTIME = {"libgcc", "libstdcxx"}


async def install_libraries(listing: Path, deps: Path = DEPS) -> None:
    specs = [spec for line in listing.read_text().splitlines() if (spec := line.partition("#")[0].strip())]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    listed = {spec.partition("=")[0] for spec in specs}
    for folder, names in (("gtest-runtime", GTEST_RUNTIME), ("prefix", listed)):
        chosen = [record for record in records if record.name.normalized in names]
        await install(chosen, deps / folder, execute_link_scripts=False, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install_libraries(*map(Path, sys.argv[1:])))
    # rattler's threads cannot be stopped, and one that is still in Python crashes the interpreter as it shuts down.
    os._exit(0)
