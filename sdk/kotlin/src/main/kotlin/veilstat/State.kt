package veilstat

import java.io.File
import java.io.FileOutputStream
import java.nio.file.Files
import java.nio.file.StandardCopyOption.ATOMIC_MOVE
import java.util.Properties
import kotlin.math.max

private const val ROUNDING = 1e-9
private const val OLD_RETRY_SECONDS = 24 * 3600 - 300 // how long the service knows a report that names no window

/**
 * Epsilon, added up. Periods of renewal count from 1970 by the device's clock.
 *
 * @property inPeriod in the period of the latest charge.
 * @property latest the latest time of any charge, so that setting the clock back renews nothing.
 */
internal class Spending(var total: Double, var inPeriod: Double, var latest: Long) {
    fun againstLimit(now: Long, renewalSeconds: Long?) = when {
        renewalSeconds == null -> total
        now / renewalSeconds > latest / renewalSeconds -> 0.0
        else -> inPeriod
    }

    /** False, with nothing changed, if that would pass the limit. */
    fun charge(epsilon: Double, now: Long, limit: Double, renewalSeconds: Long?): Boolean {
        val spent = againstLimit(now, renewalSeconds) + epsilon
        if (epsilon != 0.0 && spent > limit + ROUNDING) return false
        total += epsilon
        inPeriod = spent
        latest = max(latest, now)
        return true
    }
}

internal class WaitingReport(val report: Report, val window: Long, val key: String, val expires: Long, var ticket: String? = null)

/** An epoch's permanent response, and how many reports were made from it. */
internal class Kept(val epoch: Long, val permanent: Report, val reports: Int)

/**
 * All that concerns one collection.
 *
 * @property reported the last window for which a report was made.
 * @property config the last safe one, for use offline.
 * @property waiting the oldest first.
 */
internal class Slot(
    var reported: LongRange = 0L until 0L,
    var config: Map<*, *>? = null,
    var kept: Kept? = null,
    var waiting: List<WaitingReport> = emptyList(),
) {
    fun toJson() = Json.write(
        mapOf(
            "first" to reported.first,
            "last" to reported.last,
            "config" to config,
            "kept" to kept?.run { mapOf("epoch" to epoch, "permanent" to permanent, "reports" to reports) },
            "waiting" to waiting.map {
                with(it) { mapOf("report" to report, "window" to window, "key" to key, "expires" to expires, "ticket" to ticket) }
            },
        ),
    )

    companion object {
        fun fromJson(text: String): Slot {
            fun Any?.long(name: String) = field<Double>(name).toLong()

            val slot = Json.parse(text)
            val kept = slot.field<Any?>("kept")?.let { Kept(it.long("epoch"), it.field("permanent"), it.long("reports").toInt()) }
            val waiting = slot.field<List<*>>("waiting").map {
                WaitingReport(it.field("report"), it.long("window"), it.field("key"), it.long("expires"), it.field("ticket"))
            }
            return Slot(slot.long("first")..slot.long("last"), slot.field("config"), kept, waiting)
        }
    }
}

/** What a device remembers. It holds no value. Changes last only once they are saved. */
internal class State(private val file: File) {
    private val entries = Properties().apply {
        if (file.exists()) file.inputStream().use(::load) else setProperty("spending", "0 0 0")
        if (containsKey("secret")) upgrade()
    }

    val spending = checkNotNull(entries.getProperty("spending")) { "$file is damaged." }.split(" ")
        .let { (total, inPeriod, latest) -> Spending(total.toDouble(), inPeriod.toDouble(), latest.toLong()) }

    fun slot(collection: String) = entries.getProperty("collection.$collection")?.let(Slot::fromJson) ?: Slot()

    /** Written aside and renamed, so that a crash leaves the old state or the new. */
    fun save(collection: String, slot: Slot) {
        entries["spending"] = with(spending) { "$total $inPeriod $latest" }
        entries["collection.$collection"] = slot.toJson()
        // On systems with permissions, a temporary file is made for its owner alone.
        val aside = Files.createTempFile(file.absoluteFile.parentFile.toPath(), "veilstat", null)
        FileOutputStream(aside.toFile()).use {
            entries.store(it, null)
            it.fd.sync()
        }
        Files.move(aside, file.toPath(), ATOMIC_MOVE)
    }

    companion object {
        /** Runs [action] with other threads' and processes' reports locked out. Reading needs no lock. */
        @Synchronized
        fun <T> locked(file: File, action: (State) -> T): T {
            file.absoluteFile.parentFile.mkdirs()
            return FileOutputStream("$file.lock").use {
                it.channel.lock()
                action(State(file))
            }
        }
    }
}

/** From version 0.1.0. Its secret goes, since guesses at values could be tested against it. */
private fun Properties.upgrade() {
    val old = stringPropertyNames().associateWith { getProperty(it).split(" ") }
    val spent = old.filterKeys { it.startsWith("response.") }.values.sumOf { it[1].toDouble() }
    var latest = 0L
    clear()
    for ((name, words) in old.filterKeys { it.startsWith("slot.") }) {
        val start = words[0].toLong() * words[1].toLong()
        val slot = Slot(start until start + words[0].toLong())
        if (words.size > 2) {
            val expires = words[4].toLong() + OLD_RETRY_SECONDS
            slot.waiting = listOf(WaitingReport(Json.parse(words[2]) as Report, start, words[3], expires))
        }
        setProperty("collection.${name.removePrefix("slot.")}", slot.toJson())
        latest = max(latest, start)
    }
    setProperty("spending", "$spent $spent $latest")
}
