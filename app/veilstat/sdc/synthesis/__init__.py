"""Synthetic microdata: from models of the rows, or from differentially private marginals."""
