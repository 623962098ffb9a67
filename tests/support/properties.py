from hypothesis import settings


def seeded(examples):
    """The same examples on every run, however busy the machine."""
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)
