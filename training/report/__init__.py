"""All policies side by side, as a table and as a page."""
