"""From a camera's counts to a signal with level noise, and back."""
