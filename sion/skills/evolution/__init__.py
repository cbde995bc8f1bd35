"""Making a skill or a profile's instructions better, by variants that must pass gates."""
