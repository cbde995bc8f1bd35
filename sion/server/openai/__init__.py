"""OpenAI's chat API, with profiles as its models."""
