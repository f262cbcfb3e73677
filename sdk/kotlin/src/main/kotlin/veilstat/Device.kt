package veilstat

import java.io.File
import kotlin.math.abs
import kotlin.math.max

private const val MOST_WAITING = 100

enum class Outcome {
    SENT,

    /** Sent, but not as given: a value is unlisted and there is no other, or a set is too large. */
    UNLISTED,
    ALREADY_REPORTED,

    /** The service was out of reach or busy. A later call sends the reports that wait. */
    RETRY_LATER,

    /** A report would cost more than the limit leaves, so this window has none. */
    OVER_LIMIT,
    CLOSED,
}

/**
 * One person's installation of an app. It reports values without the service ever seeing them.
 *
 * Call a method that reports as often as you like: it makes one report in each of the collection's
 * windows, from the first value of the epoch. It blocks, so keep it off Android's main thread. It
 * throws a [Refusal] for a wrong name, key or ticket, and an [IllegalArgumentException] for an
 * unsafe config or the wrong kind of value.
 *
 * @param stateFile holds what the device has spent. Keep it private and keep it for good: a new
 *   file is a new device, whose reports add to what the old ones revealed.
 * @param maxEpsilon the limit on the privacy loss over all collections: for life, unless it is renewed.
 * @param renewalSeconds renews the limit in each period of this length, by the device's clock.
 * @param clock Unix time in seconds.
 */
class Device @JvmOverloads constructor(
    private val url: String,
    private val stateFile: File,
    private val maxEpsilon: Double,
    private val renewalSeconds: Long? = null,
    private val clock: () -> Long = { System.currentTimeMillis() / 1000 },
) {
    init {
        require(maxEpsilon > 0 && maxEpsilon.isFinite()) { "maxEpsilon must be a positive number." }
        require(renewalSeconds == null || renewalSeconds >= 1) { "renewalSeconds must be 1 or more, or null." }
    }

    /** What counts against the limit now. */
    val epsilonSpent: Double
        get() = State(stateFile).spending.againstLimit(clock(), renewalSeconds)

    /** The sum over all periods of renewal. */
    val epsilonSpentEver: Double
        get() = State(stateFile).spending.total

    @JvmOverloads
    fun report(collection: String, value: String, reportKey: String, ticket: String? = null): Outcome =
        attempt(collection, reportKey, ticket, Kind.TEXT) { value }

    /** For a collection with bounds. */
    @JvmOverloads
    fun report(collection: String, value: Number, reportKey: String, ticket: String? = null): Outcome {
        require(!value.toDouble().isNaN()) { "value is NaN. Give a number." }
        return attempt(collection, reportKey, ticket, Kind.NUMBER) { value.toDouble() }
    }

    /** For a collection with `most_items`. Report an empty set too. */
    @JvmOverloads
    fun reportSet(collection: String, items: Collection<String>, reportKey: String, ticket: String? = null): Outcome {
        val listed = items.toList()
        return attempt(collection, reportKey, ticket, Kind.SET) { listed }
    }

    /** For a collection with two questions. */
    @JvmOverloads
    fun reportPair(collection: String, first: String, second: String, reportKey: String, ticket: String? = null): Outcome =
        attempt(collection, reportKey, ticket, Kind.PAIR) { listOf(first, second) }

    /** For a collection with a grid. */
    @JvmOverloads
    fun reportLocation(
        collection: String,
        latitude: Double,
        longitude: Double,
        reportKey: String,
        ticket: String? = null,
    ): Outcome {
        require(abs(latitude) <= 90 && abs(longitude) <= 360) { "Give latitude, then longitude, in degrees." }
        return attempt(collection, reportKey, ticket, Kind.LOCATION) { it.grid!!.valueAt(latitude, longitude) }
    }

    private fun attempt(
        collection: String,
        reportKey: String,
        ticket: String?,
        kind: Kind,
        valueUnder: (Config) -> Any,
    ): Outcome = State.locked(stateFile) { state ->
        val endpoint = Endpoint(url, collection, reportKey)
        val now = clock()
        var slot = state.slot(collection)
        slot.waiting = slot.waiting.filter { now < it.expires }
        val isReported = now in slot.reported
        if (isReported && slot.waiting.isEmpty()) return@locked Outcome.ALREADY_REPORTED

        val fetched = endpoint.config()
        val known = fetched ?: slot.config ?: return@locked Outcome.RETRY_LATER
        val config = Config(known)
        require(config.takes == kind) { "The collection $collection takes ${config.takes.words}, not ${kind.words}." }
        if (slot.config?.let { Config(it).identity != config.identity } == true) slot = Slot(slot.reported)
        slot.config = known

        val outcome = when {
            config.closed -> Outcome.CLOSED
            isReported -> if (slot.waiting.isEmpty()) Outcome.ALREADY_REPORTED else Outcome.SENT
            else -> makeReport(config, state.spending, slot, valueUnder, now)
        }
        for (report in slot.waiting) {
            if (now - report.window in 0 until config.windowSeconds) report.ticket = ticket ?: report.ticket
        }
        state.save(collection, slot) // on disk before a bit leaves

        when {
            config.closed || slot.waiting.isEmpty() -> outcome
            fetched == null -> if (outcome == Outcome.OVER_LIMIT) outcome else Outcome.RETRY_LATER
            else -> try {
                sendWaiting(endpoint, slot, config.windowSeconds, now) ?: outcome
            } finally {
                state.save(collection, slot)
            }
        }
    }

    /** Charges first, so that the value has no part in whether there is a report. */
    private fun makeReport(config: Config, spending: Spending, slot: Slot, valueUnder: (Config) -> Any, now: Long): Outcome {
        val randomizer = config.randomizer
        val epoch = now / config.epochSeconds
        val kept = slot.kept?.takeIf { it.epoch == epoch }
        val earlier = kept?.reports ?: 0
        val cost = randomizer.loss(earlier + 1) - randomizer.loss(earlier)
        if (!spending.charge(cost, now, maxEpsilon, renewalSeconds)) return Outcome.OVER_LIMIT
        val value = valueUnder(config)
        val permanent = kept?.permanent ?: randomizer.respond(value, Draws())
        slot.kept = Kept(epoch, permanent, earlier + 1)

        val start = now - now % config.windowSeconds
        val end = start + config.windowSeconds
        slot.reported = start until end
        val report = randomizer.instantaneous(permanent, Draws())
        val waiting = WaitingReport(report, start, randomBytes(16).hex(), end + config.maxDelaySeconds)
        slot.waiting = (slot.waiting + waiting).takeLast(MOST_WAITING)
        return if (randomizer.lists(value)) Outcome.SENT else Outcome.UNLISTED
    }

    /** Null once nothing waits. An earlier window's report that is refused is given up. */
    private fun sendWaiting(endpoint: Endpoint, slot: Slot, windowSeconds: Long, now: Long): Outcome? {
        for (waiting in slot.waiting) {
            val late = max((now - waiting.window) / windowSeconds, 0L)
            val place = mapOf("window" to waiting.window, "windows_late" to late, "ticket" to waiting.ticket)
            try {
                if (!endpoint.send(waiting.report + place.filterValues { it != null }, waiting.key)) return Outcome.RETRY_LATER
            } catch (refusal: Refusal) {
                if (refusal.status == 409) return Outcome.CLOSED
                if (late == 0L) throw refusal
            }
            slot.waiting = slot.waiting.drop(1)
        }
        return null
    }
}
