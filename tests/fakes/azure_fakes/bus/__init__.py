"""Service Bus queues over REST."""
