"""A server whose tool runs one of the functions in its case modules. Most of them contain the assertions."""
