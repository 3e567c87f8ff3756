"""Workers as local processes, for one server with no Kubernetes."""
