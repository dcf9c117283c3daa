"""AMD GPUs, through the module API of HIP."""
