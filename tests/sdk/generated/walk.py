"""Uses the generated Python client. Arguments: the service's address, a curator's key, a name."""

import io
import sys

from veilstat_api import AuthenticatedClient, models
from veilstat_api.api.datasets import create_dataset
from veilstat_api.api.jobs import download_job_file, get_job
from veilstat_api.api.policies import set_policy
from veilstat_api.api.queries import run_query
from veilstat_api.api.risk import assess_dataset_risk
from veilstat_api.api.synthesis import synthesize_dataset
from veilstat_api.types import File

url, key, name = sys.argv[1:]
client = AuthenticatedClient(url, token=key)

table = File(io.BytesIO(b"town\n" + b"Aa\n" * 99 + b"Bb\n"), file_name="people.csv")
upload = create_dataset.sync(client=client, body=models.CreateDatasetForm(name=name, file=table))
assert upload.rows == 100, upload
budget = models.TotalBudget(epsilon=20, delta=1e-6)
towns = models.PolicyBodyColumns.from_dict({"town": {"values": ["Aa", "Bb"]}})
policy = models.PolicyBody(privacy_unit=None, budget=budget, columns=towns)
set_policy.sync(name, client=client, body=policy)

query = models.QueryRequest(sql=f"SELECT COUNT(*) AS n FROM {name}", epsilon=10)
answer = run_query.sync(client=client, body=query)
assert abs(answer.rows[0]["n"] - 100) < 5, answer
refusal = run_query.sync(client=client, body=models.QueryRequest(sql="SELECT", epsilon=1))
assert isinstance(refusal, models.Problem)
assert refusal.field == "sql"

keys = models.RiskRequest(quasi_identifiers=["town"])
started = assess_dataset_risk.sync(name, client=client, body=keys)
job = get_job.sync(started.id, client=client, prefer="wait=120")
assert isinstance(job, models.RiskJob)
assert job.result.sample_uniques == 1
records = download_job_file.sync(job.id, "records.csv", client=client)
assert len(records.payload.read().splitlines()) == 101

# One route with two kinds of job, and a body whose defaults the client spells out.
for options, kind in [({"method": "dp", "epsilon": 5}, models.DpSynthesisJob),
                      ({"method": "logit"}, models.SynthesisJob)]:  # fmt: skip
    body = models.SynthesisRequest(rows=50, **options)
    job = synthesize_dataset.sync(name, client=client, body=body, prefer="wait=120")
    assert isinstance(job, kind), job
    assert job.result.rows == 50, job
