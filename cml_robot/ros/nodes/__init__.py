"""The nodes, and the parts that each is made of."""
