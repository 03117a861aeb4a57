"""Image files in and out. A format's library is imported when its first file is met."""
