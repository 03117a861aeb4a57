"""`--headless`: pairs frames with a reference, compares them, and explains a mismatch."""
