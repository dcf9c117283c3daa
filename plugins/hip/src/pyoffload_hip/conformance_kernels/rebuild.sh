#!/bin/sh
# Rebuilds kernels.hipfb, with clang 22. It has no conform_trap, since HIP 6 answers a trap by
# aborting the process.
set -eu
cd "$(dirname "$0")"
source=../../../../amdgpu_stub/src/pyoffload_amdgpu_stub/conformance_kernels/kernels.cl
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
targets=host-x86_64-unknown-linux-gnu
set -- -input=/dev/null
for number in 900 906 908 90a 90c 942 950 1010 1012 1030 1031 1032 1034 1035 1036 1100 1101 1102 \
  1103 1150 1151 1152 1153 1200 1201; do
  clang-22 --target=amdgcn-amd-amdhsa -mcpu="gfx$number" -mcode-object-version=5 -nogpulib \
    -cl-std=CL2.0 -O2 -DFOR_HIP "$source" -o "$scratch/$number"
  targets=$targets,hipv4-amdgcn-amd-amdhsa--gfx$number
  set -- "$@" -input="$scratch/$number"
done
COMPRESSED_BUNDLE_FORMAT_VERSION=2 clang-offload-bundler-22 -type=o -compress -targets="$targets" \
  "$@" -output=kernels.hipfb
