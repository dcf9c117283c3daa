"""NVIDIA formats, load rules and simulated devices for pyoffload."""
