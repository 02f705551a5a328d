"""Builds the Python package with make, and puts libzap, zapd and zapctl inside it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup  # type: ignore[import]
from setuptools.command.build_ext import build_ext  # type: ignore[import]

SOURCE = Path(__file__).resolve().parent


class BuildWithMake(build_ext):  # type: ignore[misc]
    """The programs and the library find each other by their places in the package."""

    def build_extension(self, extension: Extension) -> None:
        folder = Path(self.build_temp).resolve()
        prefix = folder / "prefix"
        shutil.rmtree(prefix, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        if not (SOURCE / "configure").exists():
            run([str(SOURCE / "autogen.sh")], SOURCE)
        options = [f"--prefix={prefix}", "--enable-python", f"PYTHON={sys.executable}"]
        run([str(SOURCE / "configure"), *options], folder)
        # As any extension does, it takes the interpreter's run path. Under conda that leads to a
        # newer libstdc++, without which torch cannot be imported afterwards.
        linking = sysconfig.get_config_var("LDSHARED").split()
        paths = ["-Wl,-rpath,'$$ORIGIN/lib'", *(word for word in linking if "-rpath," in word)]
        settings = [f"pythondir={prefix}", f"PYTHON_RUN_PATH={' '.join(paths)}"]
        run(["make", f"--jobs={len(os.sched_getaffinity(0))}", *settings], folder)
        run(["make", "install-strip", *settings], folder)

        module = Path(self.get_ext_fullpath(extension.name))
        wanted = ["bin/zapd", "bin/zapctl", "lib/libzap.so.0", "lib/zap/*.so"]
        for file in (file for pattern in wanted for file in prefix.glob(pattern)):
            place = module.parent / file.relative_to(prefix)
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, place)
        shutil.copy(prefix / "libzap/_native.so", module)


def run(command: list[str], folder: Path) -> None:
    if subprocess.run(command, cwd=folder).returncode != 0:
        hint = "`scripts/install-packages build` installs what the build needs"
        sys.exit(f"{Path(command[0]).name} has failed; {hint}")


setup(
    version=re.findall(r"AC_INIT\(\[zap\], \[(.+)\]\)", (SOURCE / "configure.ac").read_text())[0],
    ext_modules=[Extension("libzap._native", sources=[])],
    cmdclass={"build_ext": BuildWithMake},
)
