"""Moving a champion's prices with the market, so that its goal holds cumulatively."""
