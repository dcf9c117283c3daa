"""What is in a binary, and which image each device takes. Opens no device."""
