"""Building, loading and calling C."""
