"""Writes results: batches for `-o`, single saves for the window, and the record of options."""
