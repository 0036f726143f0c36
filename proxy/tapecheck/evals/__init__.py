"""Golden sets: cases, graders, statistics, baselines and history, and the change report."""
