"""What may overrule the forecast. Each guard returns a floor or a cap with its reason, or nothing."""
