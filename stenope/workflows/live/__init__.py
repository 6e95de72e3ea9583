"""A rig that stays open all day: its preview, its jobs and its session, for any front end."""
