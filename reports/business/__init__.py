"""Business figures beside the traffic, and monthly usage for billing."""
