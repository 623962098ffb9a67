"""Receives live video: streams, cameras and pipes."""
