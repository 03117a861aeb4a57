"""The window: its state, its input, what it draws, and the files or arrays that feed it."""
