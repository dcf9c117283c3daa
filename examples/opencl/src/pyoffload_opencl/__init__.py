"""An example pyoffload plugin that runs SPIR-V on OpenCL devices."""
