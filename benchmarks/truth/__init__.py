"""Whether the sentences are true: a blind reading of vlogs, and three figures on pictures."""
