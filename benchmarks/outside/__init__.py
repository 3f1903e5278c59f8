"""Other people's data and measures. No setting is chosen on them."""
