"""Engines run plans on raw rows and return exact integers. They add no noise."""
