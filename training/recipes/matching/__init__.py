"""Fits what a search judges frames by: a backbone's lexicon. See docs/search.md."""
