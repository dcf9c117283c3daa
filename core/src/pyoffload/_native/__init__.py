"""Finding, building, loading and calling C."""
