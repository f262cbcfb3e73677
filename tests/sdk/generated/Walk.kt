// Uses the generated Kotlin client. Arguments: the service's address, a curator's key, a name.

import java.io.File
import java.time.Duration
import kotlin.math.abs
import veilstat.api.apis.*
import veilstat.api.infrastructure.*
import veilstat.api.models.*

fun main(arguments: Array<String>) {
    val (url, key, name) = arguments
    ApiClient.accessToken = key
    ApiClient.builder.readTimeout(Duration.ofMinutes(5))
    val (queries, jobs) = QueriesApi(url) to JobsApi(url)

    val file = File.createTempFile("people", ".csv")
    file.writeText("town\n" + "Aa\n".repeat(99) + "Bb\n")
    check(DatasetsApi(url).createDataset(name, file).rows == 100L)
    val budget = TotalBudget(epsilon = 20.toBigDecimal())
    PoliciesApi(url).setPolicy(name, PolicyBody(privacyUnit = null, budget = budget))

    val query = QueryRequest(sql = "SELECT COUNT(*) AS n FROM $name", epsilon = 10.toBigDecimal())
    val count = queries.runQuery(query).rows[0]["n"] as Number
    check(abs(count.toInt() - 100) < 5)
    val refusal = queries.runQueryWithHttpInfo(query.copy(sql = "SELECT"), null) as ClientError
    val problem = Serializer.jacksonObjectMapper.readValue("${refusal.body}", Problem::class.java)
    check(problem.`field` == "sql")

    val id = RiskApi(url).assessDatasetRisk(name, RiskRequest(quasiIdentifiers = listOf("town"))).id
    val job = jobs.getJob(id, prefer = "wait=120") as RiskJob
    check(job.result?.sampleUniques == 1L)
    check(jobs.downloadJobFile(id, "records.csv").readLines().size == 101)
}
