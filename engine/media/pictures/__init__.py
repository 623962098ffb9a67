"""Converts decoded frames, callers' frames and still images to RGB."""
