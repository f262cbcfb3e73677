package veilstat

import java.io.File
import java.io.FileOutputStream
import java.nio.file.Files
import java.nio.file.StandardCopyOption.ATOMIC_MOVE
import java.security.SecureRandom
import java.util.Properties

internal fun randomBytes(size: Int) = ByteArray(size).also(SecureRandom()::nextBytes)

internal class Unsent(val report: String, val key: String, val made: Long)

/** The window in which a collection last had a report, and that report while it is unconfirmed. */
internal class Slot(val windowSeconds: Long, val window: Long, val unsent: Unsent? = null)

/** What a device remembers. Changes last only once they are saved. */
internal class State private constructor(private val file: File) {
    private val entries = Properties().apply {
        if (file.exists()) file.inputStream().use(::load) else put("secret", randomBytes(32).hex())
    }

    val secret = checkNotNull(entries.getProperty("secret")) { "$file is damaged." }.unhex()

    val epsilonSpent: Double
        get() = entries.stringPropertyNames().filter { it.startsWith("response.") }
            .sumOf { words(it)!![1].toDouble() }

    fun reports(tag: String) = words("response.$tag")?.first()?.toInt() ?: 0

    fun spend(tag: String, reports: Int, epsilon: Double) = put("response.$tag", reports, epsilon)

    fun epsilon(tag: String) = words("response.$tag")?.last()?.toDouble() ?: 0.0

    fun last(scope: String) = words("last.$scope")?.let { Response(scope, it[0], it[1]) }

    fun keepAsLast(response: Response) = put("last.${response.scope}", response.tag, response.report)

    fun slot(collection: String) = words("slot.$collection")?.let {
        val unsent = if (it.size > 2) Unsent(it[2], it[3], it[4].toLong()) else null
        Slot(it[0].toLong(), it[1].toLong(), unsent)
    }

    /** Written aside and renamed, so that a crash leaves the old state or the new. */
    fun save(collection: String, slot: Slot) {
        with(slot) {
            put("slot.$collection", windowSeconds, window, unsent?.report, unsent?.key, unsent?.made)
        }
        // On systems with permissions, a temporary file is made for its owner alone.
        val aside = Files.createTempFile(file.parentFile.toPath(), "veilstat", null)
        FileOutputStream(aside.toFile()).use {
            entries.store(it, null)
            it.fd.sync()
        }
        Files.move(aside, file.toPath(), ATOMIC_MOVE)
    }

    private fun words(key: String) = entries.getProperty(key)?.split(" ")

    private fun put(key: String, vararg words: Any?) {
        entries[key] = words.filterNotNull().joinToString(" ")
    }

    companion object {
        /** Runs [action] with other threads and processes locked out. */
        @Synchronized
        fun <T> locked(file: File, action: (State) -> T): T {
            file.absoluteFile.parentFile.mkdirs()
            return FileOutputStream("$file.lock").use {
                it.channel.lock()
                action(State(file.absoluteFile))
            }
        }
    }
}
