"""What starts a run without a person at the keyboard: watches, projects and schedules."""
