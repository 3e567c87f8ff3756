"""Ways to size the fleet. `queue_scaler` asks the real core; `keda` and `hpa` model published formulas."""
