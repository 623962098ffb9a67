"""What a careful user would write without eventcap's kernels and runners."""
