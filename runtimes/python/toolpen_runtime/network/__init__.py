"""Sockets, TLS and HTTP on the interfaces of the host."""
