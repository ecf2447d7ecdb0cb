"""Threads and asyncio on one stack."""
