"""The one type for encoded, labelled rows, whether in memory or on disk."""
