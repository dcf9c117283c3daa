#!/bin/sh
# Rebuilds the GPU images in prebuilt/. Needs nvcc, clang-22 and lld-22, but no GPU.
set -eu
cd "$(dirname "$0")"
nvcc -cubin -arch=sm_80 saxpy.cu -o prebuilt/saxpy.sm_80.cubin
nvcc -ptx -arch=sm_80 saxpy.cu -o prebuilt/saxpy.sm_80.ptx
clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib -O2 saxpy.cl -o prebuilt/saxpy.gfx906.hsaco
clang-22 --target=spirv64v1.2 -cl-std=CL2.0 -O2 -c saxpy.cl -o prebuilt/saxpy.spv
chmod -x prebuilt/*
