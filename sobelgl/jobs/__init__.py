"""Work on whole files: choosing automatic values, writing results, and checking them."""
