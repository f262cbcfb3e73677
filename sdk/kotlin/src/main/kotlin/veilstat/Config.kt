package veilstat

private const val YEAR_SECONDS = 366 * 86_400L

internal enum class Kind(val words: String) {
    TEXT("text"), NUMBER("a number"), SET("a set"), PAIR("a pair"), LOCATION("a location")
}

/** A collection's config, as a device reads it: whole and checked, or not at all. */
internal class Config(sent: Map<*, *>) {
    val randomizer = Randomizer.of(sent)
    val grid = Grid.of(sent)
    val takes = if (grid == null) randomizer.takes else Kind.LOCATION
    val closed = sent.field<Boolean>("closed")
    val windowSeconds = sent["window_seconds"].whole("window_seconds", 1, YEAR_SECONDS)

    private val timing = mapOf("epoch_seconds" to sent["window_seconds"], "max_delay_seconds" to 0.0) + sent
    val epochSeconds = timing["epoch_seconds"].whole("epoch_seconds", windowSeconds, 100 * YEAR_SECONDS)
    val maxDelaySeconds = timing["max_delay_seconds"].whole("max_delay_seconds", 0, YEAR_SECONDS)

    /** The same for two configs if a report that was made under one is good under the other. */
    val identity = Json.write(listOf(randomizer.identity, grid?.identity, windowSeconds, epochSeconds))

    init {
        requireSafe(epochSeconds % windowSeconds == 0L, "epoch_seconds")
        if (grid != null && sent["mechanism"] !in listOf("rappor", "staircase")) {
            requireSafe(randomizer.takes == Kind.TEXT && sent["values"] == grid.values, "values")
        }
    }
}

internal fun requireSafe(holds: Boolean, name: String) =
    require(holds) { "The collection's config is not safe to use: $name is not valid." }

internal inline fun <reified T> Any?.field(name: String): T {
    val value = (this as? Map<*, *>)?.get(name)
    requireSafe(value is T, name)
    return value as T
}

internal fun Any?.number(name: String, least: Double, most: Double): Double {
    requireSafe(this is Double && this in least..most, name)
    return this as Double
}

internal fun Any?.whole(name: String, least: Long, most: Long): Long =
    number(name, least.toDouble(), most.toDouble()).also { requireSafe(it % 1 == 0.0, name) }.toLong()

internal fun Any?.count(name: String, most: Int) = field<Double>(name).whole(name, 1, most.toLong()).toInt()
