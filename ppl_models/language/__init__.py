"""The texts in which users ask their questions. They are parsed, and never run as Python."""
