"""Zstd (RFC 8878), in three stages that each suit the device."""
