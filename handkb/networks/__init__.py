"""The hand models and the networks in torch: for training, for GPUs, and for ResNet-50 and MANO checkpoints."""
