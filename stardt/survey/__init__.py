"""A first look at the data: its classes, its broken links, and the values of each feature."""
