"""The paper's tables on MNIST and CIFAR: what they hold, running them, and writing them out."""
