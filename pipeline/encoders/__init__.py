"""From a clip's descriptors to a block: one vector of counts, or of signed values."""
