"""Device memory: who owns it, when it may be reused, and how it spills to the host and to disk."""
