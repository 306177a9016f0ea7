"""The formula language. It is parsed, and never run as Python."""
