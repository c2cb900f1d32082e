"""Making the learner's counts in the database: the planner, and the strategies it picks from."""
