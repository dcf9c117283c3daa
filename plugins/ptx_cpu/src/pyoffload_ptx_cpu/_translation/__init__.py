"""Translates a kernel, and the functions that it calls, to C."""
