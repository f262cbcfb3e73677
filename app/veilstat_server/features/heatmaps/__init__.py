"""Routes and jobs for heat maps, and for the owner's checks of them."""
