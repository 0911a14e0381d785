"""`python -m scry`."""

from scry._cli import main

if __name__ == "__main__":
    main()
