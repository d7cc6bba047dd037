"""The two Gaussian likelihoods of a series: FIML for independent rows, and the state space form for linked ones."""
