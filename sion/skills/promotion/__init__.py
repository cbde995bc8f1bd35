"""A new version is paid for, and released, on the word of verifiers who did not write it."""
