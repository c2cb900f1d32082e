"""The Python API. Each job opens a session, runs the layers below in order, and closes it."""
