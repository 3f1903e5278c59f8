"""`fix` on two chat bots, beside the models that retraining on its cleaned file gives."""
