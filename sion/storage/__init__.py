"""Both sides of a storage deal: the provider that keeps and proves data, and getting it back."""
