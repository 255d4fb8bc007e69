"""The site: settings, entry points, launching and the dashboard."""
