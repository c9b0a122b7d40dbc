"""The one training loop. It knows stages, not models."""
