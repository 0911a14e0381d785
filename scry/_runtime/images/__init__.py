"""Images on any device: their texels on the host, their memory, and the work on them."""
