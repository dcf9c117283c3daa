"""The mapping engine, which is C. Start with engine.h."""
