"""A device whose kernels run in a process of their own, so that they cannot reach host memory."""
