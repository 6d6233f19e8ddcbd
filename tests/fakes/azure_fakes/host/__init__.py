"""The Functions host, for a custom handler."""
