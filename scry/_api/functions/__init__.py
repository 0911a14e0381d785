"""What is behind `Function`: planning its calls, their gradients, and other libraries."""
