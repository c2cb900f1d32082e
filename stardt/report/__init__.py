"""A model as a picture: one self-contained web page, or a graph for Graphviz."""
