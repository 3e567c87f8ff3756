"""What is learned from the samples. Each part is a value, and a function from it and an interval to the next."""
