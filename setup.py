"""Builds the host library: plain C++ that links neither Python nor CUDA, so one wheel serves every Python."""

import runpy
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

# Run as a file: importing the package would need the library that is about to be built.
sources = runpy.run_path("colops/native/sources.py")


class BuildHostLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split(".")).with_suffix(".so"))

    def build_extension(self, ext: Extension) -> None:
        generated = Path(self.build_temp)
        generated.mkdir(parents=True, exist_ok=True)
        (generated / "generated.h").write_text(sources["generated_header"]())
        ext.include_dirs = [str(generated)]
        self.force = True
        super().build_extension(ext)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


library = Extension(
    "colops.native.libcolops",
    ["colops/native/host.cpp"],
    extra_compile_args=[*sources["HOST_FLAGS"], "-O3", "-g0"],
    extra_link_args=["-pthread"],
)
setup(ext_modules=[library], cmdclass={"build_ext": BuildHostLibrary, "bdist_wheel": WheelForAnyPython})
