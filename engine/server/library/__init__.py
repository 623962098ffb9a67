"""A feature cache as a library over HTTP, and the uploads that are kept beside it."""
