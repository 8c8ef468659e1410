"""Which of the user's environment variables a native build or server gets. Its code may be a stranger's."""

import functools
import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from turncheck.system import redaction

# As shell patterns.
_TO_RUN = """
    PATH HOME USER LOGNAME SHELL TERM TZ TMPDIR LANG LANGUAGE LC_* XDG_* LD_* DYLD_* GLIBC_TUNABLES MALLOC_*
    *SAN_OPTIONS *SAN_SYMBOLIZER_PATH OMP_* GOMP_* KMP_* MKL* OPENBLAS_* BLIS_* CUDA* CUBLAS_* NVIDIA_* NCCL_*
    HIP* ROC* HSA_* GPU_* AMD* VK_* VULKAN_* RADV_* MESA_* OCL_* ONEAPI_* SYCL_* ZE_* ZES_* XRT_* XILINX_*
""".split()
_TO_BUILD = """
    CC CXX CPP AR AS LD NM RANLIB STRIP OBJCOPY FC *FLAGS *LIBS CPATH *_INCLUDE_PATH LIBRARY_PATH COMPILER_PATH
    GCC_* NVCC_* CMAKE_* PKG_CONFIG* *_ROOT *_HOME SDKROOT DEVELOPER_DIR MACOSX_* SOURCE_DATE_EPOCH CCACHE_* SCCACHE_DIR
    CARGO_* RUST* PYTHON* VIRTUAL_ENV CONDA_* VCPKG_* NIX_* HOMEBREW_PREFIX PIP_* NPM_CONFIG_* npm_config_*
    *_PROXY *_proxy SSL_CERT_* *_CA_BUNDLE *_EXTRA_CA_CERTS GIT_SSL_CAINFO
""".split()


def for_server(*also: str) -> dict[str, str]:
    """`also` are patterns of the variables that this kind of server reads."""
    return without_secrets(matching(*_TO_RUN, *also))


def for_build() -> dict[str, str]:
    """A proxy's or an index's address keeps its password, without which a build could download nothing."""
    found = matching(*_TO_RUN, *_TO_BUILD)
    return {name: value for name, value in found.items() if not redaction.is_secret_name(name)}


def matching(*patterns: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _matches(name, patterns)}


@functools.cache
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, each) for each in patterns)


def without_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if not redaction.is_secret_name(name) and redaction.masked(value) == value
    }
