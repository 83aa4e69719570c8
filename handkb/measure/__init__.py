"""Range of motion: angles over time, their extremes, and the report."""
