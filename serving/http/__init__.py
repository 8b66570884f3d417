"""The HTTP front of the service: guards, request types and workers."""
