"""Live video, frame by frame: its events as they close, or alerts for queries."""
