"""What we answer over HTTP. It is handed what it needs, and knows no Kubernetes client."""
