"""What a plugin must provide, and how plugins are found."""
