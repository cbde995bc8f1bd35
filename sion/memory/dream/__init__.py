"""The dream, which turns what members have said to an agent into its reveries."""
