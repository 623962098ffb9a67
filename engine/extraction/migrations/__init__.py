"""Reads what earlier formats stored: feature indexes, caches and jobs' results.

Those formats named things by digests of Python reprs. The reprs are spelled out here as text, so
nothing in this package depends on the name of a class or a field outside it.
"""
