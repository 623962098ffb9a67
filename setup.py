"""Builds csrc into a plain shared library, which the engine loads with ctypes."""

import os
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from glob import glob

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

if sys.platform == "darwin":
    # <filesystem> needs macOS 10.15, and python.org's builds ask for less. Arm begins at 11.
    name = "MACOSX_DEPLOYMENT_TARGET"
    target = str(os.environ.get(name) or sysconfig.get_config_var(name) or 0)
    os.environ[name] = target if int(target.split(".")[0]) >= 11 else "11.0"


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        # setuptools' own --parallel is across extensions, and there is only one.
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
                return list(pool.map(lambda each: compile_in_turn([each], **options)[0], sources))

        self.compiler.compile = compile_at_once
        super().build_extension(ext)

    def run(self) -> None:
        super().run()
        # The CUDA kernels are compiled by NVRTC on the machine with the GPU, so that installing
        # needs no nvcc. Their source goes beside the library that launches them.
        package = os.path.dirname(self.get_ext_fullpath(self.extensions[0].name))
        for source in glob("csrc/*.h") + glob("csrc/cuda/*.cuh") + glob("csrc/cuda/*.h"):
            self.mkpath(os.path.dirname(os.path.join(package, source)))
            self.copy_file(source, os.path.join(package, source))

    def get_export_symbols(self, ext: Extension) -> list[str]:
        return []


class WheelForAnyPython(bdist_wheel):
    """The library does not use Python's API, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        Extension(
            "engine.kernels.libeventcap_kernels",
            sources=sorted(
                file
                for part in ("cpu", "cuda", "events", "input", "regions")
                for file in glob(f"csrc/{part}/*.cc")
            ),
            depends=sorted(glob("csrc/**/*.h", recursive=True)),
            define_macros=[("EC_EXPORT_KERNELS", None)],
            extra_compile_args=[
                *("-std=c++17", "-O3", "-g0", "-fno-wrapv", "-fvisibility=hidden"),
                "-ffp-contract=off",  # so that every instruction set rounds alike
            ],
            language="c++",
        )
    ],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": WheelForAnyPython},
)
