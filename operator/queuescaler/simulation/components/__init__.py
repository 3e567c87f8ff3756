"""What a world is made of: a stream, the consumers that read it, their pods, and the service that they call."""
