"""Skills: the trajectory network, the prior, its learner, and adaptation from it."""
