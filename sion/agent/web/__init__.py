"""Reading pages, searching, and carrying a sandboxed command's connections."""
