"""Shows a failure on a real server."""
