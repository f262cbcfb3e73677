package veilstat

import java.io.IOException
import java.net.URI
import java.net.URLEncoder

/** The service refused a request that a retry would not mend, such as one with a wrong key. */
class Refusal(val status: Int, problem: String) :
    RuntimeException("The service answered $status: $problem")

/** A collection's two routes. */
internal class Endpoint(url: String, collection: String, reportKey: String) {
    private val route = URI.create("${url.trimEnd('/')}/v1/collections/${URLEncoder.encode(collection, "UTF-8")}/")
    private val headers = mapOf("Authorization" to "Bearer ${reportKey.trim()}", "User-Agent" to "veilstat")

    init {
        require(route.scheme?.lowercase() in listOf("http", "https") && route.host != null) { "$url is not a web address." }
        require(reportKey.trim().all { it in ' '..'~' }) { "The key holds a character that no key has." }
    }

    /** Null if the service is out of reach. */
    fun config() = request("config", "mechanism", emptyMap(), null)

    fun send(body: Map<*, *>, key: String): Boolean {
        val more = mapOf("Content-Type" to "application/json", "Idempotency-Key" to key)
        return request("reports", "accepted", more, Json.write(body)) != null
    }

    /** A redirect, or a reply without the [expected] field, is from something in between. */
    private fun request(part: String, expected: String, more: Map<String, String>, body: String?): Map<*, *>? = try {
        val reply = exchange(route.resolve(part), headers + more, body)
        when (reply.status) {
            200 -> (Json.parse(reply.body) as? Map<*, *>)?.takeIf { it.containsKey(expected) }
            408, 429, !in 400..499 -> null
            else -> throw Refusal(reply.status, reply.body)
        }
    } catch (_: IOException) {
        null
    } catch (_: IllegalArgumentException) {
        null
    }
}
