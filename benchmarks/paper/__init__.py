"""The experiments of Wu et al. 2024."""
