"""Reading tables, analysis files and draws; writing results."""
