"""What is behind `Actors`: their messages, their memory, and the thread that runs them."""
