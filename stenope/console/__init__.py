"""The operator's console: its server, its page, and the state of a live rig."""
