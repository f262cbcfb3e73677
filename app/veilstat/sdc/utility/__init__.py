"""How much of an original table's usefulness a released table keeps."""
