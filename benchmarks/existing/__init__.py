"""Code that people already have, run unchanged through PyTorch's DataLoader and through ours."""
