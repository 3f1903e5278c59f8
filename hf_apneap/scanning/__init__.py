"""From a corpus or a list of requests to what a model has memorised."""
