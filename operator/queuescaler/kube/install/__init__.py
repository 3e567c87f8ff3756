"""What the operator keeps for itself: the Lease, the APIService and its certificates."""
