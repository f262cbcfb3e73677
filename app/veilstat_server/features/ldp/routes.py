"""All of the feature's routes, the busiest first."""

from fastapi import APIRouter

from veilstat_server.features.ldp import device_routes, file_routes, owner_routes

router = APIRouter()
for part in (device_routes, owner_routes, file_routes):
    router.include_router(part.router)
