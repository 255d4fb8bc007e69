"""The scheduler loop, which the service and every question drive. It knows no clock and no database."""
