"""What watches a device: the dispatch of events to tools, and strict checks."""
