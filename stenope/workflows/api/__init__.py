"""The rig and its recordings from Python: thin calls over the workflows of the commands."""
