"""Results in the formats that people use, and where they go."""
