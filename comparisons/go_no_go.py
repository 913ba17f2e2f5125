"""The go/no-go call from 250 programmes: published, ours and exact."""

from comparisons.common import read_flags
from comparisons.tutorial import compare_calls

PUBLISHED = {"layer": [1.37, 0.50, -2.76, 0.416, 0.224, 0.638, 0.23], "maximum likelihood": [1.58, 0.54, -3.17, 0.385]}

if __name__ == "__main__":
    compare_calls("go_no_go", 250, 42, PUBLISHED, read_flags(__doc__))
