"""Usage: install_libraries.py FOLDER LIST

Installs a list of conda-forge packages into FOLDER, without their dependencies.

Those would bring conda-forge's libstdc++, which simak would then load in place of the system's.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def install_libraries(folder: Path, listing: Path) -> None:
    specs = [spec for line in listing.read_text().splitlines() if (spec := line.partition("#")[0].strip())]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    listed = {spec.partition("=")[0] for spec in specs}
    chosen = [record for record in records if record.name.normalized in listed]
    await install(chosen, folder.resolve(), execute_link_scripts=False, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install_libraries(*map(Path, sys.argv[1:])))
    # rattler's threads cannot be stopped, and one that is still in Python crashes the interpreter as it shuts down.
    os._exit(0)
