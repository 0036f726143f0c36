"""Record, replay and verify the traffic between an app and its LLM provider."""
