"""Makes installed programs and libraries independent of the prefix that they were built against.

Each library that they need from it is copied under a name of simak's own. A process has one library of each name, so
otherwise a PCRE2 or Highway that was loaded earlier would take the place of ours.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

LOADED_BY_NAME = "libedit.so"  # By `simak chat`, in a process of its own.


def patchelf(file: Path, *arguments: str) -> str:
    return subprocess.run(["patchelf", *arguments, file], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Bundle:
    def __init__(self, prefix: Path, folder: Path) -> None:
        self.prefix, self.folder = prefix, folder
        self.copied: set[Path] = set()

    def copy(self, name: str, new_name: str) -> None:
        source, copy = self.prefix / "lib" / name, self.folder / new_name
        if source not in self.copied:
            self.copied.add(source)
            copy.unlink(missing_ok=True)  # A running program may have it mapped.
            shutil.copy(source, copy)
            patchelf(copy, "--set-soname", new_name)
            self.relink(copy)

    def relink(self, file: Path) -> None:
        for name in patchelf(file, "--print-needed").split():
            if (self.prefix / "lib" / name).exists():
                new_name = name.replace("lib", "libsimak-", 1)
                self.copy(name, new_name)
                patchelf(file, "--replace-needed", name, new_name)
        # Libraries that a packager supplied are still found where they were.
        paths = patchelf(file, "--print-rpath").split(":")
        others = [path for path in paths if path.startswith("/") and not Path(path).is_relative_to(self.prefix)]
        patchelf(file, "--set-rpath", ":".join([f"$ORIGIN/{os.path.relpath(self.folder, file.parent)}", *others]))

    def copy_licences(self) -> None:
        """Of the libraries that are only headers too."""
        for record in (json.loads(file.read_text()) for file in self.prefix.glob("conda-meta/*.json")):
            licences = Path(record["extracted_package_dir"], "info/licenses")
            if licences.is_dir() and record["name"] != "gtest":
                shutil.copytree(licences, self.folder / "licenses" / record["name"], dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where the libraries are")
    parser.add_argument("root", type=Path, help="of the installed tree")
    parser.add_argument("folder", help="for the copies, from the root")
    parser.add_argument("files", nargs="+", help="from the root")
    arguments = parser.parse_args()
    if shutil.which("patchelf") is None:
        sys.exit("error: installing needs patchelf, which `scripts/setup build` provides")
    bundle = Bundle(arguments.prefix, arguments.root / arguments.folder)
    bundle.folder.mkdir(parents=True, exist_ok=True)
    for file in arguments.files:
        bundle.relink(arguments.root / file)
    bundle.copy(LOADED_BY_NAME, LOADED_BY_NAME)
    bundle.copy_licences()


if __name__ == "__main__":
    main()
