from fastapi import Response

from veilstat.core.errors import InvalidRequest
from veilstat.dp.ldp.schemas import EstimateOptions, LocationsJob
from veilstat.dp.ldp.tally import Tally
from veilstat_server.auth.access import closed_router
from veilstat_server.features.heatmaps.jobs import LOCATIONS
from veilstat_server.features.ldp import registry, windows
from veilstat_server.features.ldp.owner_routes import CollectionDep
from veilstat_server.jobs.answers import JobsDep, job_route
from veilstat_server.jobs.queue import enqueue

router = closed_router("collections")


@router.post("/collections/{name}/heatmap", **job_route(LOCATIONS))
def map_locations(
    collection: CollectionDep, jobs: JobsDep, body: EstimateOptions | None = None
) -> Response:
    """A heat map of a collection with a grid, over all windows or a range of them."""
    from veilstat.dp.ldp.decoding import most_repeats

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
    with jobs.database.write() as connection:
        job_id = enqueue(connection, jobs.settings, LOCATIONS, task, client_id=jobs.caller.id)
        registry.link_job(connection, collection, job_id)
    return jobs.answer(job_id)
