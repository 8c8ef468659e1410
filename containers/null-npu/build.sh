#!/bin/sh
# Builds the null NPU, the program that confines a server to loopback, and a probe of both.
set -eu
compile="${CXX:-c++} -std=c++17 -O1 -Wall -I/opt/xilinx/xrt/include"
out=../build/null-npu
mkdir -p $out
$compile -shared -fPIC -Wl,-soname,libxrt_coreutil.so.2 -o $out/libxrt_coreutil.so.2 null_xrt.cpp -luuid
$compile -o $out/probe probe.cpp $out/libxrt_coreutil.so.2 -luuid
# Static, because it runs inside other people's images.
$compile -static -o $out/loopback-only loopback_only.cpp
