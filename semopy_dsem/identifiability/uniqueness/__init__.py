"""Global identifiability: every solution of the moment equations, and the signs of latent variables."""
