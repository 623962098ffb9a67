"""Shared by all layers: errors, limits, options, events, batching and atomic file writes."""
