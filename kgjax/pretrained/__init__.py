"""Pretrained encoders from the Hugging Face hub or a folder, without PyTorch."""
