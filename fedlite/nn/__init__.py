"""Networks by hand: layers, their derivatives, and submodels."""
