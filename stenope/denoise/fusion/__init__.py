"""Use the other views: filter stacks of aligned patches, then warp and merge the samples."""
