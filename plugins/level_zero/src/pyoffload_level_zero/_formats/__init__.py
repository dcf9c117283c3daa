"""Readers for SPIR-V and for the containers and native code of Intel GPUs."""
