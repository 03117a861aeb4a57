"""OpenGL: contexts, the pixel buffer, and drawing."""
