"""The operator's live page: a thin front end over ``workflows.live``."""
