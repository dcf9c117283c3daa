"""Reads PTX: from an image to text, and from text to records."""
