"""The operator's dashboard: its pages in `views`, their `forms`, and what they draw in `charts`."""
