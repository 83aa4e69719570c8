"""The paper's tables on MNIST and CIFAR."""
