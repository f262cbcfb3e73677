"""Privacy-preserving analytics: tables in, results out."""
