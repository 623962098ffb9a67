"""Whether a search's answers can be believed, on pictures and videos that no fit has seen."""
