package veilstat

import java.nio.ByteBuffer
import java.security.MessageDigest
import javax.crypto.Mac
import javax.crypto.spec.SecretKeySpec
import kotlin.math.abs
import kotlin.math.exp
import kotlin.math.ln
import kotlin.math.min

private const val MAX_EPSILON = 100
private const val MAX_STEPS = 16

/**
 * A permanent response, as JSON. The scope names the collection with all its parameters, and the
 * tag names the response without showing the value.
 */
internal class Response(val scope: String, val tag: String, val report: String)

/** What a device does to a value before it leaves. It must match vectors.json bit for bit. */
internal sealed class Randomizer {
    /** The privacy loss of one report, and of any number of reports of one value. */
    abstract val epsilon: Double
    abstract val lifetimeEpsilon: Double
    protected abstract val identity: List<Any>

    open fun lists(value: String) = true

    protected abstract fun report(value: String, permanent: Draws, cohort: Draws): String

    /** Every parameter goes into the seed: the same draws under two configs could betray the value. */
    fun permanentResponse(collection: String, value: String, secret: ByteArray, grid: Grid?): Response {
        val scope = listOf(collection) + identity + grid?.identity.orEmpty()
        val permanent = mac(secret, listOf("permanent") + scope + value)
        val cohort = mac(secret, listOf("cohort") + scope)
        fun tagOf(seed: ByteArray) = keyed(seed).doFinal("tag".toByteArray()).copyOf(16).hex()
        return Response(tagOf(cohort), tagOf(permanent), report(value, Draws(permanent), Draws(cohort)))
    }

    /** What is sent of a permanent response. Only RAPPOR randomises it again. */
    open fun instantaneous(kept: String, fresh: ByteArray) = kept

    companion object {
        /** Takes the parameters alone: what a config claims about RAPPOR's epsilon is not trusted. */
        fun of(config: Any?): Randomizer = when (config.field<String>("mechanism")) {
            "rr", "oue" -> Dictionary(config)
            "rappor" -> Rappor(config.field<Any>("rappor"))
            "staircase" -> Staircase(config)
            else -> throw IllegalArgumentException("The mechanism is not known. Update this library.")
        }.also { require(it.epsilon > 0 && it.epsilon <= MAX_EPSILON) { "epsilon is out of range." } }
    }
}

private class Dictionary(config: Any?) : Randomizer() {
    private val mechanism = config.field<String>("mechanism")
    private val values = config.field<List<*>>("values").map { it as String }
    private val other = config.field<String?>("other")
    private val size = values.size

    override val epsilon = config.field<Double>("epsilon")
    override val lifetimeEpsilon = epsilon
    override val identity = listOf(mechanism, epsilon, values.indexOf(other), size) + values

    init {
        require(size >= 2) { "values must list at least two values." }
        require(other == null || other in values) { "other must be one of the values." }
    }

    override fun lists(value: String) = other != null || value in values

    override fun report(value: String, permanent: Draws, cohort: Draws): String {
        // Staying silent about an unlisted value would give it away, so a random one stands in.
        val random = permanent.below(size)
        val position = if (lists(value)) values.indexOf(if (value in values) value else other) else random
        val odds = exp(epsilon)
        if (mechanism == "oue") {
            val bits = hexadecimal(size) { permanent.next() < if (it == position) 0.5 else 1 / (odds + 1) }
            return """{"bits":["$bits"]}"""
        }
        val lies = permanent.next() < size / (odds + size - 1)
        return """{"values":[${if (lies) permanent.below(size) else position}]}"""
    }
}

/** Each step favours so many of the nearest cells. The position after the last cell is outside. */
private class Staircase(config: Any?) : Randomizer() {
    private val grid = requireNotNull(Grid.of(config)) { "The staircase needs a grid." }
    private val steps = config.field<List<*>>("steps").map { mapOf("step" to it).count("step", grid.size - 1) }

    override val epsilon = config.field<Double>("epsilon")
    override val lifetimeEpsilon = epsilon
    override val identity = listOf<Any>("staircase", epsilon, steps.size) + steps

    init {
        require(steps.size in 1..MAX_STEPS) { "There must be from 1 to $MAX_STEPS steps." }
    }

    override fun report(value: String, permanent: Draws, cohort: Draws): String {
        val ranks = steps.flatMap { 0 until it }
        val width = ranks.size.toDouble() / steps.size
        val lies = permanent.next() < (grid.size + width) / (grid.size + exp(epsilon) * width)
        val position = when {
            lies -> min((permanent.next() * (grid.size + width)).toInt(), grid.size)
            value == OUTSIDE -> grid.size
            else -> grid.byDistance(value.toInt())[ranks[permanent.below(ranks.size)]]
        }
        return """{"values":[$position]}"""
    }
}

internal class Rappor(parameters: Any) : Randomizer() {
    private val hash = parameters.field<String>("hash")
    private val k = parameters.count("k", 4096)
    private val h = parameters.count("h", if (hash == "python") 16 else 8)
    private val m = parameters.count("m", 1024)
    private val p = parameters.field<Double>("p")
    private val q = parameters.field<Double>("q")
    private val f = parameters.field<Double>("f")

    override val epsilon = run {
        val (absent, present) = listOf(p, q).map { f * (p + q) / 2 + (1 - f) * it }
        h * abs(ln(present * (1 - absent) / (absent * (1 - present))))
    }
    override val lifetimeEpsilon = if (f > 0) 2 * h * ln(2 / f - 1) else Double.POSITIVE_INFINITY
    override val identity = listOf("rappor", k, h, m, p, q, f, hash)

    init {
        require(hash == "python" || hash == "java") { "hash must be python or java." }
        require(listOf(p, q, f).all { it in 0.0..1.0 }) { "p, q and f must be from 0 to 1." }
    }

    /** The h positions that a value sets in a cohort's filter, as in Google's clients. */
    fun bloomBits(value: String, cohort: Int): List<Int> {
        val digest = MessageDigest.getInstance("MD5").digest(fourBytes(cohort) + value.toByteArray())
        val bytes = digest.map { it.toInt() and 0xff }
        val words = if (hash == "python") bytes else bytes.chunked(2) { 256 * it[0] + it[1] }
        return words.take(h).map { it % k }
    }

    override fun report(value: String, permanent: Draws, cohort: Draws): String {
        val number = cohort.below(m)
        val bloom = bloomBits(value, number)
        val bits = hexadecimal(k) { bit ->
            val draw = permanent.next()
            if (draw < f) draw < f / 2 else bit in bloom
        }
        return """{"cohorts":[$number],"bits":["$bits"]}"""
    }

    override fun instantaneous(kept: String, fresh: ByteArray): String {
        val hex = Json.parse(kept).field<List<*>>("bits").first() as String
        val (bits, draws) = hex.toBigInteger(16) to Draws(fresh)
        val sent = hexadecimal(k) { draws.next() < if (bits.testBit(it)) q else p }
        return kept.replace("\"$hex\"", "\"$sent\"")
    }
}

/** Numbers in [0, 1) of 53 bits each, from HMAC-SHA256 in counter mode. */
internal class Draws(seed: ByteArray) {
    private val mac = keyed(seed)
    private var counter = 0
    private var block = ByteBuffer.allocate(0)

    fun next(): Double {
        if (!block.hasRemaining()) block = ByteBuffer.wrap(mac.doFinal(fourBytes(counter++)))
        return (block.getLong() ushr 11).toDouble() / (1L shl 53)
    }

    fun below(limit: Int) = (next() * limit).toInt()
}

private fun keyed(key: ByteArray) =
    Mac.getInstance("HmacSHA256").apply { init(SecretKeySpec(key, algorithm)) }

/** Text as its length and its UTF-8, numbers as doubles: the same bytes in every language. */
private fun mac(key: ByteArray, fields: List<Any>): ByteArray = keyed(key).run {
    for (field in fields) {
        if (field is Number) update(ByteBuffer.allocate(8).putDouble(field.toDouble()).array())
        else update(field.toString().toByteArray().let { fourBytes(it.size) + it })
    }
    doFinal()
}

private fun fourBytes(number: Int) = ByteBuffer.allocate(4).putInt(number).array()

/** Asks for the bits from the first to the last, and writes whole bytes with the last bit first. */
private fun hexadecimal(size: Int, isSet: (Int) -> Boolean): String =
    (0 until size).map(isSet).chunked(8)
        .map { bits -> bits.foldRight(0) { bit, byte -> 2 * byte + if (bit) 1 else 0 }.toByte() }
        .asReversed().toByteArray().hex()

internal fun ByteArray.hex() = joinToString("") { (it.toInt() and 0xff).toString(16).padStart(2, '0') }

internal fun String.unhex() = chunked(2) { it.toString().toInt(16).toByte() }.toByteArray()
