"""What a writer costs and gives on vlogs, and what the fast model learns from it."""
