"""Everything that calls the Level Zero loader. It is imported only when a driver answers."""
