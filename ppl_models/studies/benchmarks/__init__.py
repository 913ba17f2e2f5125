"""Method comparisons: problems × engines × seeds, each run judged against a reference that was checked."""
