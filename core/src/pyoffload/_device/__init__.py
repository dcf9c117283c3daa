"""One open device. `Context` is its centre."""
