"""What `explain` and `report` read from a cluster, with the user's own rights and no Kubernetes client."""
