"""Lets a large vision-language model, behind an OpenAI-compatible API, write the sentences."""
