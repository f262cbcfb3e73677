package veilstat

import java.io.File
import java.io.IOException
import java.net.HttpURLConnection
import java.net.URI
import java.net.URLEncoder
import kotlin.math.abs
import kotlin.math.min

private const val RETRY_SECONDS = 24 * 3600 - 300 // the service forgets a key after 24 hours
private const val TIMEOUT_MILLISECONDS = 30_000
private const val ROUNDING = 1e-9

enum class Outcome {
    SENT,

    /** Sent, with a random value in place of this one: the dictionary lacks it and has no other. */
    UNLISTED,
    ALREADY_REPORTED,

    /** The service was out of reach or busy. The next call tries again, with the same bits. */
    RETRY_LATER,

    /** The value would cost more than the limit leaves. The last one sent, if any, stood in. */
    OVER_LIMIT,
    CLOSED,
}

/** The service refused a request that a retry would not mend, such as one with a wrong key. */
class Refusal(val status: Int, problem: String) :
    RuntimeException("The service answered $status: $problem")

/**
 * One person's installation of an app. It reports values without the service ever seeing them.
 *
 * @param stateFile holds the device's secret and what it has spent. Keep it private and keep it
 *   for good: a new file is a new device, whose reports add to what the old ones revealed.
 * @param maxEpsilon the limit on the privacy loss over all collections, values and configs.
 * @param clock Unix time in seconds.
 */
class Device @JvmOverloads constructor(
    private val url: String,
    private val stateFile: File,
    private val maxEpsilon: Double,
    private val clock: () -> Long = { System.currentTimeMillis() / 1000 },
) {
    init {
        require(maxEpsilon > 0 && maxEpsilon.isFinite()) { "maxEpsilon must be a positive number." }
    }

    val epsilonSpent: Double
        get() = State.locked(stateFile) { it.epsilonSpent }

    /**
     * Call this as often as you like: it sends one report in each of the collection's windows.
     * It blocks, so keep it off Android's main thread.
     *
     * @throws Refusal for a wrong name or key.
     * @throws IllegalArgumentException for an unsafe config.
     */
    fun report(collection: String, value: String, reportKey: String): Outcome =
        attempt(collection, reportKey) { grid ->
            require(grid == null) { "Use reportLocation for a collection with a grid." }
            value
        }

    /** As [report], for a collection with a grid. Each cell reported from counts as a value. */
    fun reportLocation(collection: String, latitude: Double, longitude: Double, reportKey: String): Outcome {
        require(abs(latitude) <= 90 && abs(longitude) <= 360) { "Give latitude, then longitude, in degrees." }
        return attempt(collection, reportKey) { grid ->
            requireNotNull(grid) { "Use report for a collection with no grid." }.valueAt(latitude, longitude)
        }
    }

    private fun attempt(collection: String, reportKey: String, valueIn: (Grid?) -> String): Outcome =
        State.locked(stateFile) { state ->
            try {
                Call(state, collection, reportKey, valueIn).report()
            } catch (stop: Stop) {
                stop.outcome
            }
        }

    private class Stop(val outcome: Outcome) : Exception()

    private inner class Call(
        val state: State,
        val collection: String,
        val reportKey: String,
        val valueIn: (Grid?) -> String,
    ) {
        fun report(): Outcome {
            val slot = state.slot(collection)
            return when {
                slot == null -> reportAnew()
                slot.unsent != null && abs(clock() - slot.unsent.made) < RETRY_SECONDS -> send(slot)
                slot.window == clock() / slot.windowSeconds -> Outcome.ALREADY_REPORTED
                else -> reportAnew()
            }
        }

        private fun reportAnew(): Outcome {
            val config = Json.parse(request("config"))
            val randomizer = Randomizer.of(config)
            val seconds = config.count("window_seconds", Int.MAX_VALUE).toLong()
            val grid = Grid.of(config)
            val value = valueIn(grid)
            if (config.field<Boolean>("closed")) return Outcome.CLOSED

            fun lossOf(tag: String) =
                min((state.reports(tag) + 1) * randomizer.epsilon, randomizer.lifetimeEpsilon)

            val wanted = randomizer.permanentResponse(collection, value, state.secret, grid)
            // Silence would tell that the value has changed, so over the limit the last response goes again.
            val response = listOfNotNull(wanted, state.last(wanted.scope)).firstOrNull {
                state.epsilonSpent - state.epsilon(it.tag) + lossOf(it.tag) <= maxEpsilon + ROUNDING
            } ?: return Outcome.OVER_LIMIT
            state.spend(response.tag, state.reports(response.tag) + 1, lossOf(response.tag))
            state.keepAsLast(response)

            val report = randomizer.instantaneous(response.report, randomBytes(32))
            val unsent = Unsent(report, randomBytes(16).hex(), clock())
            val slot = Slot(seconds, unsent.made / seconds, unsent)
            state.save(collection, slot) // on disk before a bit leaves
            send(slot)
            if (response !== wanted) return Outcome.OVER_LIMIT
            return if (randomizer.lists(value)) Outcome.SENT else Outcome.UNLISTED
        }

        private fun send(slot: Slot): Outcome {
            request("reports", slot.unsent)
            // It counts in the window in which it arrived, so that window needs no other.
            state.save(collection, Slot(slot.windowSeconds, clock() / slot.windowSeconds))
            return Outcome.SENT
        }

        private fun request(part: String, unsent: Unsent? = null): String {
            val route = "v1/collections/${URLEncoder.encode(collection, "UTF-8")}/$part"
            val http = URI("${url.trimEnd('/')}/$route").toURL().openConnection() as HttpURLConnection
            http.connectTimeout = TIMEOUT_MILLISECONDS
            http.readTimeout = TIMEOUT_MILLISECONDS
            http.instanceFollowRedirects = false
            http.setRequestProperty("Authorization", "Bearer $reportKey")
            http.setRequestProperty("User-Agent", "veilstat") // Android's own names the phone
            try {
                if (unsent != null) {
                    http.doOutput = true
                    http.setRequestProperty("Content-Type", "application/json")
                    http.setRequestProperty("Idempotency-Key", unsent.key)
                    http.outputStream.use { it.write(unsent.report.toByteArray()) }
                }
                when (val status = http.responseCode) {
                    200 -> return http.inputStream.reader().readText()
                    409 -> throw Stop(Outcome.CLOSED)
                    408, 429, in 500..599 -> throw Stop(Outcome.RETRY_LATER)
                    else -> throw Refusal(status, http.errorStream?.reader()?.readText().orEmpty())
                }
            } catch (_: IOException) {
                throw Stop(Outcome.RETRY_LATER)
            } finally {
                http.disconnect()
            }
        }
    }
}
