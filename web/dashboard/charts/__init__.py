"""What the pages draw, worked out for their templates."""
