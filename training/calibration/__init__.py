"""From a goal to the prices that meet it, and the limits that no policy can pass."""
