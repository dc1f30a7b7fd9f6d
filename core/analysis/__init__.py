"""Analysis of stored runs: leaderboards, statistics and failure causes."""
