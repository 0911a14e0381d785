"""What can be learned by reading a function. Nothing here changes one."""
