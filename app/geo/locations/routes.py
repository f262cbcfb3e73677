from fastapi import Response

from app.clients.access import closed_router
from app.errors import InvalidRequest
from app.geo.jobs import LOCATIONS
from app.geo.locations.schemas import LocationsJob
from app.jobs.answers import JobsDep, job_route
from app.local import windows
from app.local.owner_routes import CollectionDep
from app.local.schemas import EstimateOptions
from app.local.tally import Tally

router = closed_router("collections")


@router.post("/collections/{name}/heatmap", **job_route(LOCATIONS))
def map_locations(
    collection: CollectionDep, jobs: JobsDep, body: EstimateOptions | None = None
) -> Response:
    """A heat map of a collection with a grid, over all windows or a range of them."""
    from app.local.decoding import most_repeats

    if collection.grid is None:
        raise InvalidRequest(f"{collection.name!r} has no grid. Ask for its estimates.")
    body = body or EstimateOptions()
    starts = windows.starts(jobs.database, collection, body)
    total, sizes = Tally.empty(collection.randomizer), []
    for _, tally in windows.read(jobs.database, collection, starts):
        total += tally
        sizes.append(tally.reports)
    repeats = body.reports_per_device or most_repeats(sizes)
    task = LocationsJob(config=collection.config(), counts=total.counts.tolist(), repeats=repeats)
    return jobs.submit(LOCATIONS, task)
