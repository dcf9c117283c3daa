"""Turns bytes into units of device images. Knows no device and no plugin."""
