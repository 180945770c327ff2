"""The running node: settings, durable workflows and worker processes."""
