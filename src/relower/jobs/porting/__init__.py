"""Port files, wheels and installed packages."""
