"""CPU devices for pyoffload that really execute."""
