"""The dispatcher of submitted runs. It starts keepers, and owns no job."""
