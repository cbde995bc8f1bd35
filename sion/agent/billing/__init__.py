"""The model bill: what each call costs, and the budgets that cap it."""
