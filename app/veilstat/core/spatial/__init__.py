"""Polygons, grids and time frames. Pure: nothing here sees a row."""
