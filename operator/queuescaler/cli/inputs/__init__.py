"""What the commands read: manifests, recordings, and the environment that stands in for Secrets."""
