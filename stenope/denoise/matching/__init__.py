"""Where each view shows what another does: neighbours and depth."""
