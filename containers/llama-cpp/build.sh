#!/bin/sh
# Builds a small CPU-only llama-server. Runs in the source's root, natively and in a container alike.
set -eu
recipe=$(cd "$(dirname "$0")" && pwd)

# CMake rewrites this file each time. While its text stays the same it keeps its date, and is not compiled again.
licenses=../build/license.cpp
rm -f $licenses.last
if [ -f $licenses ]; then cp -p $licenses $licenses.last; fi

# A default that a patch changes must not lose to the last build's CMake cache. --fresh would also delete tune.cmake's
# precompiled headers.
rm -f ../build/CMakeCache.txt

# Forks such as ik_llama.cpp, and older trees, keep the server among the examples.
examples=OFF
if [ ! -f tools/server/CMakeLists.txt ] && [ -f examples/server/CMakeLists.txt ]; then examples=ON; fi

# NDEBUG as in Release, so that the server takes the paths that users' builds take.
# -Og takes about half the time of -O1, but GCC 14 cannot compile xxHash, which is C, with it.
cmake -S . -B ../build -G Ninja --no-warn-unused-cli \
  -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_C_FLAGS_RELEASE="-O1 -DNDEBUG" \
  -DCMAKE_CXX_FLAGS_RELEASE="-Og -DNDEBUG" \
  -DCMAKE_PROJECT_llama.cpp_INCLUDE="$recipe/tune.cmake" \
  -DBUILD_SHARED_LIBS=OFF \
  -DGGML_ACCELERATE=OFF -DGGML_BLAS=OFF -DGGML_METAL=OFF -DGGML_OPENMP=OFF \
  -DGGML_CCACHE=OFF -DGGML_NATIVE=OFF \
  -DLLAMA_ALL_WARNINGS=OFF -DLLAMA_CURL=OFF -DLLAMA_OPENSSL=OFF \
  -DLLAMA_BUILD_APP=OFF -DLLAMA_BUILD_EXAMPLES=$examples -DLLAMA_BUILD_SERVER=ON -DLLAMA_BUILD_TESTS=OFF \
  -DLLAMA_BUILD_UI=OFF -DLLAMA_BUILD_WEBUI=OFF -DLLAMA_USE_PREBUILT_UI=OFF
if cmp -s $licenses $licenses.last; then touch -r $licenses.last $licenses; fi
cmake --build ../build --target llama-server --parallel "$JOBS"

# Which files went into each object, so that turncheck can tell a line that did not run from one that was not compiled.
if [ -s ../counted.txt ]; then ninja -C ../build -t deps > ../dependencies.txt; fi
