"""Which videos a collection has, how they are labelled, and which side of a split each is on."""
