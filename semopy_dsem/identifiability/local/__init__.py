"""Local identifiability: instruments, the two-step rule and the rank of the Jacobian."""
