"""The papers' tables. A data set's module has `add_arguments(parser)` and `run(arguments)`."""
