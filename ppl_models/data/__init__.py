"""From a file to a table, from a table to checked columns, and from those to arrays."""
