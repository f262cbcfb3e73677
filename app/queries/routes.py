from app.clients.access import closed_router

router = closed_router("queries")
