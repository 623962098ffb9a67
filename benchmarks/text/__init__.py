"""How well, and how fast, speech and the text on slides are found."""
