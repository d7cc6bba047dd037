"""Sizes past which a model is refused. docs/limits.md states them."""

TEXT_CHARACTERS = 1_000_000
NESTING = 50
EXPRESSION_TERMS = 20_000
VARIABLES = 5_000
ROWS = 250_000
LAG = 1_000
LEVELS = 2
GROUPS = 500
WAVES = 1_000  # that have rows of their own
RANDOM_EFFECTS = 1_000
UNROLLED_ELEMENTS = 2_000_000

# Of one part that latent variables bind together, whose check needs dense matrices.
LATENT_PART_VARIABLES = 1_000
LATENT_PART_PARAMETERS = 3_000
