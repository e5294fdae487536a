"""The state directory: plain files that work with the daemon up or down."""
