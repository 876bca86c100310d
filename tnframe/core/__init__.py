"""The graph of a model, the engine that contracts it, and the plugin registries."""
