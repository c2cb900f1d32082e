"""A finished model: plain data, its file, its readable forms and its scoring SQL."""
