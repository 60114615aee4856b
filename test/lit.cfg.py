"""Configures the lit tests. Run them with `lit build/test`."""

# lit defines `config` before it loads this file.
# ruff: noqa: F821

import os
import shlex
import shutil
from pathlib import Path

import lit.formats

source = Path(config.tenon_source_dir)
build = Path(config.tenon_build_dir)

config.name = "Tenon"
config.test_format = lit.formats.ShTest()
config.test_source_root = str(source / "test")
config.test_exec_root = str(build / "test")
config.suffixes = [".mlir", ".test"]
# An `Inputs` folder holds data for tests; pytest runs the others.
config.excludes = ["docs", "execution", "python", "pytorch", "wheel", "Inputs"]

# This checkout's tools, then FileCheck, not and split-file of the same LLVM.
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, config.environment["PATH"]]
)
config.environment["TENON_CACHE_DIR"] = "off"
config.substitutions.append(
    ("%{libtenon}", shlex.quote(str(build / "lib/libtenon.so")))
)
config.substitutions.append(("%{examples}", shlex.quote(str(source / "examples"))))

if "-fsanitize" in config.compiler_flags:
    config.available_features.add("sanitized")

if ptxas := shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin"):
    config.available_features.add("ptxas")
    config.substitutions.append(("%{ptxas}", shlex.quote(ptxas)))

# The vendors' run-time compilers, which `./dev vendors` installs.
cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
config.environment["CUDA_HOME"] = str(cuda)
if any(cuda.glob("lib*/libnvrtc.so.*")):
    config.available_features.add("nvrtc")

rocm = build / "rocm"
if (rocm / "lib/libhiprtc.so.6").exists():
    config.available_features.add("hiprtc")
    # conda's libraries need a newer libstdc++ than the system's.
    variables = [
        f"LD_PRELOAD={rocm}/lib/libstdc++.so.6",
        f"ROCM_PATH={rocm}",
        f"TENON_HIPRTC={rocm}/lib/libhiprtc.so.6",
    ]
    config.substitutions.append(("%{with-hiprtc}", shlex.join(["env", *variables])))
