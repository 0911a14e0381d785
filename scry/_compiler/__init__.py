"""From source text to code for any device. It knows no device."""
