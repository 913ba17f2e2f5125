"""Views of a result: terminal, HTML and figures."""
