"""What older model folders need, and do not say themselves."""
