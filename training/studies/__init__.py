"""The paper's studies and our ablations, on any annotations and features."""
