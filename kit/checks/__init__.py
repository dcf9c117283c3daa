"""The parts of the hardware kit. Each yields results, in a process of its own."""
