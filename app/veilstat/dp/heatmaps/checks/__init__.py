"""What the owner can learn before publishing. All of it is exact, so never for analysts."""
