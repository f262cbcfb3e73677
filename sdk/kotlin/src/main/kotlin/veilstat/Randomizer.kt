package veilstat

import java.nio.ByteBuffer
import java.security.MessageDigest
import java.security.SecureRandom
import javax.crypto.Mac
import javax.crypto.spec.SecretKeySpec
import kotlin.math.abs
import kotlin.math.exp
import kotlin.math.ln
import kotlin.math.min

private const val MAX_EPSILON = 100.0
private const val MAX_VALUES = 20_000
private const val MAX_STEPS = 16
private const val MAX_ITEMS = 100
private const val MAX_BOUND = 1e100
private const val LEVELS = 256

internal typealias Report = Map<*, *>

/**
 * What a device does to a value before it leaves. It must match vectors.json bit for bit.
 *
 * A randomizer checks its parameters when it is made, and then takes the same steps and the same
 * number of draws for every value. The Python library explains each mechanism.
 */
internal sealed class Randomizer(val takes: Kind) {
    /** The privacy loss of one report, and of any number of reports of one permanent response. */
    abstract val epsilon: Double
    abstract val lifetimeEpsilon: Double

    /** The parameters that it uses. */
    abstract val identity: List<Any?>

    fun loss(reports: Int) = min(reports * epsilon, lifetimeEpsilon)

    /** Whether the collection can take the value as it is. */
    open fun lists(value: Any) = true

    /** The value is a string, a double or a list of strings, as [takes] says. */
    abstract fun respond(value: Any, draws: Draws): Report

    /** What is sent of a permanent response. Only RAPPOR randomises it again. */
    open fun instantaneous(kept: Report, draws: Draws) = kept

    companion object {
        /** Takes the parameters alone: what a config claims about RAPPOR's epsilon is not trusted. */
        fun of(config: Any?): Randomizer = when (config.field<String>("mechanism")) {
            "rr", "oue" -> if (config.field<Any?>("questions") == null) Dictionary(config) else AnswerPair(config)
            "set_rr", "set_oue" -> ItemSet(config)
            "square_wave" -> SquareWave(config)
            "rappor" -> Rappor(config.field<Any>("rappor"))
            "staircase" -> Staircase(config)
            else -> throw IllegalArgumentException("The mechanism is not known. Update this library.")
        }
    }
}

/** A mechanism that randomises once. */
private abstract class OneTime(config: Any?, takes: Kind) : Randomizer(takes) {
    protected val mechanism = config.field<String>("mechanism")
    final override val epsilon = config.field<Double>("epsilon").number("epsilon", Double.MIN_VALUE, MAX_EPSILON)
    final override val lifetimeEpsilon = epsilon
    protected val odds = exp(epsilon)

    protected fun respondAt(size: Int, position: Int, draws: Draws): Report {
        if (mechanism == "oue") {
            val rates = doubleArrayOf(1 / (odds + 1), 0.5)
            return bitsReport(size) { draws.next() < rates[(it == position).bit] }
        }
        val lies = draws.next() < size / (odds + size - 1)
        val random = draws.below(size)
        return positionReport(if (lies) random else position)
    }
}

private class Choices(fields: Any?) {
    private val values = fields.field<List<*>>("values")
    private val other = fields.field<String?>("other")
    private val positions = values.withIndex().associate { it.value to it.index }
    private val otherPosition = positions[other] ?: -1

    val size = values.size
    val identity = listOf(values, other)

    init {
        requireSafe(size in 2..MAX_VALUES && values.all { it is String } && positions.size == size, "values")
        requireSafe(other == null || otherPosition >= 0, "other")
    }

    fun find(value: Any?) = positions[value] ?: otherPosition

    /** Staying silent about an unlisted value would give it away, so a random one stands in. */
    fun position(value: Any?, draws: Draws): Int {
        val (found, random) = find(value) to draws.below(size)
        return if (found < 0) random else found
    }
}

private class Dictionary(config: Any?) : OneTime(config, Kind.TEXT) {
    private val choices = Choices(config)

    override val identity = listOf(mechanism, epsilon, choices.identity)

    override fun lists(value: Any) = choices.find(value) >= 0

    override fun respond(value: Any, draws: Draws) = respondAt(choices.size, choices.position(value, draws), draws)
}

private class AnswerPair(config: Any?) : OneTime(config, Kind.PAIR) {
    private val questions = config.field<List<*>>("questions").map(::Choices)

    override val identity = listOf(mechanism, epsilon, questions.map { it.identity })

    init {
        requireSafe(questions.size == 2 && questions[0].size * questions[1].size <= MAX_VALUES, "questions")
    }

    override fun lists(value: Any) = questions.zip(value as List<*>) { one, answer -> one.find(answer) }.all { it >= 0 }

    override fun respond(value: Any, draws: Draws): Report {
        val (row, column) = questions.zip(value as List<*>) { one, answer -> one.position(answer, draws) }
        return respondAt(questions[0].size * questions[1].size, row * questions[1].size + column, draws)
    }
}

private class ItemSet(config: Any?) : OneTime(config, Kind.SET) {
    private val choices = Choices(config)
    private val size = choices.size
    private val most = config.count("most_items", min(MAX_ITEMS, size))

    override val identity = listOf(mechanism, epsilon, choices.identity, most)

    override fun lists(value: Any) = found(value).let { -1 !in it && it.size <= most }

    override fun respond(value: Any, draws: Draws): Report {
        val members = members(found(value) - (-1), draws)
        if (mechanism == "set_rr") {
            val lies = draws.next() < (size + most) / (size + most * odds)
            val (random, member) = draws.below(size + most) to members[draws.below(most)]
            return positionReport(min(if (lies) random else member, size))
        }
        val absent = 1 / (2 * most - 1 + most * odds)
        val sums = generateSequence(1.0) { 1 + (1 - absent) * it }.take(most).toList().asReversed()
        // Either all bits are independent, or they are drawn given that some member's is set.
        var owesABit = draws.next() >= 1 / (1 + (odds - 1) * absent * sums[0])
        val bits = BooleanArray(size + most) { draws.next() < absent }
        for ((member, rest) in members.zip(sums)) {
            bits[member] = draws.next() < if (owesABit) 1 / rest else absent
            owesABit = owesABit and !bits[member]
        }
        return bitsReport(size) { bits[it] }
    }

    private fun found(items: Any) = (items as List<*>).map(choices::find).toSet()

    /** Just [most] positions, by selection sampling. Those from [size] on are blanks. */
    private fun members(held: Set<Int>, draws: Draws): List<Int> {
        val members = IntArray(most + 1) { size + it }
        val isHeld = BooleanArray(size).apply { held.forEach { this[it] = true } }
        var taken = 0
        var left = held.size
        for (position in 0 until size) {
            val takes = (draws.next() * left < most - taken) and isHeld[position]
            members[if (takes) taken else most] = position
            taken += takes.bit
            left -= isHeld[position].bit
        }
        return members.take(most)
    }
}

private class SquareWave(config: Any?) : OneTime(config, Kind.NUMBER) {
    private val bounds = config.field<List<*>>("bounds").map { it.number("bounds", -MAX_BOUND, MAX_BOUND) }
    private val width = config.count("width", LEVELS)

    override val identity = listOf(mechanism, epsilon, bounds, width)

    init {
        requireSafe(bounds.size == 2 && bounds[1] - bounds[0] > 0, "bounds")
    }

    override fun respond(value: Any, draws: Draws): Report {
        val (low, high) = bounds
        val exact = ((value as Double).coerceIn(low, high) - low) / (high - low) * LEVELS
        val level = min((exact + draws.next()).toInt(), LEVELS)
        val lies = draws.next() < (LEVELS + width) / (LEVELS + width * odds)
        val (random, near) = draws.below(LEVELS + width) to level + draws.below(width)
        return positionReport(if (lies) random else near)
    }
}

/** Each step favours so many of the nearest cells. The position after the last cell is outside. */
private class Staircase(config: Any?) : OneTime(config, Kind.TEXT) {
    private val grid = Grid(config.field<Any>("grid"))
    private val steps = config.field<List<*>>("steps").map { it.whole("steps", 1, grid.size - 1L).toInt() }

    override val identity = listOf(mechanism, epsilon, steps)

    init {
        requireSafe(steps.size in 1..MAX_STEPS, "steps")
    }

    override fun respond(value: Any, draws: Draws): Report {
        val ranks = steps.flatMap { 0 until it }
        val width = ranks.size.toDouble() / steps.size
        val lies = draws.next() < (grid.size + width) / (grid.size + odds * width)
        val random = min((draws.next() * (grid.size + width)).toInt(), grid.size)
        val isOutside = value == OUTSIDE
        val near = grid.nearest((if (isOutside) "0" else "$value").toInt(), ranks[draws.below(ranks.size)])
        return positionReport(if (lies) random else if (isOutside) grid.size else near)
    }
}

internal class Rappor(parameters: Any) : Randomizer(Kind.TEXT) {
    private val hash = parameters.field<String>("hash")
    private val k = parameters.count("k", 4096)
    private val h = parameters.count("h", if (hash == "python") 16 else 8)
    private val m = parameters.count("m", 1024)
    private val p = parameters.field<Double>("p").number("p", 0.0, 1.0)
    private val q = parameters.field<Double>("q").number("q", 0.0, 1.0)
    private val f = parameters.field<Double>("f").number("f", 0.0, 1.0)

    override val epsilon = run {
        val (absent, present) = listOf(p, q).map { f * (p + q) / 2 + (1 - f) * it }
        h * abs(ln(present * (1 - absent) / (absent * (1 - present))))
    }.number("epsilon", Double.MIN_VALUE, MAX_EPSILON)
    override val lifetimeEpsilon = if (f > 0) 2 * h * ln(2 / f - 1) else Double.POSITIVE_INFINITY
    override val identity = listOf<Any>("rappor", k, h, m, p, q, f, hash)

    init {
        requireSafe(hash == "python" || hash == "java", "hash")
    }

    /** The h positions that a value sets in a cohort's filter, as in Google's clients. */
    fun bloomBits(value: String, cohort: Int): List<Int> {
        val digest = MessageDigest.getInstance("MD5").digest(fourBytes(cohort) + value.toByteArray())
        val bytes = digest.map { it.toInt() and 0xff }
        val words = if (hash == "python") bytes else bytes.chunked(2) { 256 * it[0] + it[1] }
        return words.take(h).map { it % k }
    }

    override fun respond(value: Any, draws: Draws): Report {
        val cohort = draws.below(m)
        val bloom = BooleanArray(k).apply { bloomBits(value as String, cohort).forEach { this[it] = true } }
        return mapOf("cohorts" to listOf(cohort)) + bitsReport(k) { bit ->
            val draw = draws.next()
            if (draw < f) draw < f / 2 else bloom[bit]
        }
    }

    override fun instantaneous(kept: Report, draws: Draws): Report {
        val bits = (kept.field<List<*>>("bits").first() as String).toBigInteger(16)
        val rates = doubleArrayOf(p, q)
        return kept + bitsReport(k) { draws.next() < rates[bits.testBit(it).bit] }
    }
}

/** Numbers in [0, 1) of 53 bits each, from HMAC-SHA256 in counter mode. */
internal class Draws(seed: ByteArray = randomBytes(32)) {
    private val mac = Mac.getInstance("HmacSHA256").apply { init(SecretKeySpec(seed, algorithm)) }
    private var block = ByteBuffer.allocate(0)

    var drawn = 0
        private set

    fun next(): Double {
        if (drawn % 4 == 0) block = ByteBuffer.wrap(mac.doFinal(fourBytes(drawn / 4)))
        drawn++
        return (block.getLong() ushr 11).toDouble() / (1L shl 53)
    }

    fun below(limit: Int) = (next() * limit).toInt()
}

internal fun randomBytes(size: Int) = ByteArray(size).also(SecureRandom()::nextBytes)

internal val Boolean.bit: Int
    get() = if (this) 1 else 0

private fun fourBytes(number: Int) = ByteBuffer.allocate(4).putInt(number).array()

private fun positionReport(position: Int) = mapOf("values" to listOf(position))

/** Asks for the bits from the first to the last, and writes whole bytes with the last bit first. */
private fun bitsReport(size: Int, isSet: (Int) -> Boolean): Map<String, List<String>> {
    val bytes = (0 until size).map(isSet).chunked(8) { bits -> bits.foldRight(0) { set, byte -> 2 * byte + set.bit }.toByte() }
    return mapOf("bits" to listOf(bytes.asReversed().toByteArray().hex()))
}

internal fun ByteArray.hex() = joinToString("") { (it.toInt() and 0xff).toString(16).padStart(2, '0') }
