"""Devices, registration, memory, the mapping table, queues, launches and tool events."""
