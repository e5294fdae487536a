"""What test runners write: their reports, stack traces and thread dumps. Each is recognised from its text."""
