"""Python inside a compiled program: its start, its one runtime, its messages and its end."""
