"""Filter one picture by ridge regression among its similar patches, at several scales."""
