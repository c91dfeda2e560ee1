"""JAX functions for masks, positions, targets and augmentation."""
