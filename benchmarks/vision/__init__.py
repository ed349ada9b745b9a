"""Detection and DINO in `hr.image`, beside torchvision v2 and Albumentations in a DataLoader."""
