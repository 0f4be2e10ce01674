"""Plans: what to do about what is running, worked out by the engine on a copy of the fleet."""
