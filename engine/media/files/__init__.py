"""Demuxes and decodes a video file: sampled frames for the backbone, and excerpts for clips."""
