"""The fit, the model protocol, perturbations and claims."""
